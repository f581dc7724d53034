"""A model whose drafts are given, so that a test knows what the page starts from."""

import csv
import json
import re

import numpy as np

from egoaco_jax.inference.model import Model
from egoaco_jax.timelines.segments import Alternative, Segment
from egoaco_jax.vocabulary import Vocabulary
from tests.inference.helpers import describe

PAIRS = Vocabulary.of([("take", "cup"), ("put", "cup"), ("wash", "pan"), ("put down", "lid")])
# In a video of 20 s. The gap from 10 to 17 s is too long to be played on the way to an action.
DRAFT = [(1, 3, "take/cup", 0.9), (4, 6, "put/cup", 0.3), (6, 10, "wash/pan", 0.6), (17, 19, "take/cup", 0.8)]


class Drafter(Model):
    """`drafts` are by a video's file name. It always looks at the top right of its crop."""

    def __init__(self, drafts=None, fingerprint="first", vocabulary=PAIRS, dataset=None):
        self.description, self.vocabulary = describe(vocabulary=vocabulary, dataset=dataset), vocabulary
        self.drafts, self.fingerprint = drafts or {}, fingerprint

    def timeline(self, video, on_attention):
        for seconds in np.arange(0, 20, 0.5):
            on_attention(seconds, np.array([[0, 0, 0.25, 0.25]] * 2 + [[0] * 4] * 2))
        for start, stop, name, confidence in self.drafts.get(video.name, DRAFT):
            others = [] if self.vocabulary.labels else [n for n in ("wash/pan", "put/cup") if n != name]
            alternatives = [Alternative(*names(n), (1 - confidence) / k) for k, n in enumerate(others, 2)]
            single = None, None, name
            own = single if self.vocabulary.labels else names(name)
            yield Segment(start, stop, *own, confidence, tuple(alternatives))


def names(pair):
    return *pair.split("/", 1), pair.replace("/", " ", 1)


def videos_in(page):
    """What a page holds of each video, by its title."""
    held = re.search(r'<script type="application/json" id="review">(.*?)</script>', page.read_text())
    return {video["title"]: video for video in json.loads(held[1])["videos"]}


def rows_of(file):
    """A saved CSV's labelled rows, and its watched spans."""
    with file.open(encoding="utf-8-sig", newline="") as text:
        rows = [(float(a), float(b), "/".join(label)) for _, a, b, *label in list(csv.reader(text))[1:]]
    watched = [row for row in rows if row[2] in ("background", "background/")]
    return [row for row in rows if row not in watched], [row[:2] for row in watched]
