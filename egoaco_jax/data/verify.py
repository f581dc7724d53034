"""A reading of every record of a dataset."""

import itertools
from concurrent.futures import ThreadPoolExecutor

from tqdm import tqdm

from egoaco_jax import console
from egoaco_jax.cores import usable_cores
from egoaco_jax.data.dataset import Dataset
from egoaco_jax.data.records import READ_ERRORS, Records
from egoaco_jax.errors import UserError


def verify_records(dataset: Dataset) -> int:
    """Reads and decodes every record, and returns how many. Raises an error that names all bad shards."""
    shards = [
        (records, shard, numbers)
        for records in dataset.records.values()
        for shard, numbers in enumerate(records.shard_ranges())
    ]
    total = sum(len(numbers) for *_, numbers in shards)
    with console.progress("Verifying", total, "records") as bar, ThreadPoolExecutor(usable_cores()) as pool:
        faults = list(pool.map(_first_fault, *zip(*shards, strict=True), itertools.repeat(bar)))
    if named := [f"\n  {fault}" for fault in faults if fault]:
        raise UserError(f"delete these damaged shards, and run `egoaco prepare` again:{''.join(named)}")
    return total


def _first_fault(records: Records, shard: int, numbers: range, bar: tqdm) -> str | None:
    records.forget(shard)
    for number in numbers:
        try:
            records.decode(number, "GRAY")
        except READ_ERRORS as error:
            return f"{records.path_of(number)}, record {number - numbers.start}: {error}"
        bar.update()
    return None
