"""PyTorch networks in the published key layouts, where torchvision and timm have none."""

import torch
import torch.nn.functional as F
from torch import nn
from torchvision.models.video import resnet as video

# Input planes; 1×1; 3×3 reduce; 3×3; double 3×3 reduce; double 3×3; pool projection.
INCEPTION_MODULES = {
    "3a": (192, 64, 64, 64, 64, 96, 32),
    "3b": (256, 64, 64, 96, 64, 96, 64),
    "3c": (320, None, 128, 160, 64, 96, None),
    "4a": (576, 224, 64, 96, 96, 128, 128),
    "4b": (576, 192, 96, 128, 96, 128, 128),
    "4c": (576, 160, 128, 160, 128, 160, 128),
    "4d": (608, 96, 128, 192, 160, 192, 128),
    "4e": (608, None, 128, 192, 192, 256, None),
    "5a": (1056, 352, 192, 320, 160, 224, 128),
    "5b": (1024, 352, 192, 320, 192, 224, 128),
}


class BNInception(nn.Module):
    """The layout of the `pretrainedmodels` package: flat names, biased convolutions, Caffe's pools."""

    def __init__(self):
        super().__init__()
        self.add("conv1_7x7_s2", 3, 64, 7, 2)
        self.add("conv2_3x3_reduce", 64, 64, 1)
        self.add("conv2_3x3", 64, 192, 3)
        for name, (planes, point, reduce, single, double_reduce, double, pooled) in INCEPTION_MODULES.items():
            stride = 1 if point else 2
            self.add(f"inception_{name}_3x3_reduce", planes, reduce, 1)
            self.add(f"inception_{name}_3x3", reduce, single, 3, stride)
            self.add(f"inception_{name}_double_3x3_reduce", planes, double_reduce, 1)
            self.add(f"inception_{name}_double_3x3_1", double_reduce, double, 3)
            self.add(f"inception_{name}_double_3x3_2", double, double, 3, stride)
            if point:
                self.add(f"inception_{name}_1x1", planes, point, 1)
                self.add(f"inception_{name}_pool_proj", planes, pooled, 1)
        self.last_linear = nn.Linear(1024, 1000)

    def add(self, name, planes_in, planes_out, window, stride=1):
        conv = nn.Conv2d(planes_in, planes_out, window, stride, window // 2)
        nn.init.kaiming_normal_(conv.weight)
        self.add_module(name, conv)
        self.add_module(f"{name}_bn", nn.BatchNorm2d(planes_out))

    def run(self, x, prefix, *names):
        for name in names:
            x = self.get_submodule(f"{prefix}_{name}_bn")(self.get_submodule(f"{prefix}_{name}")(x)).relu()
        return x

    def forward(self, x):
        x = F.max_pool2d(self.run(x, "conv1", "7x7_s2"), 3, 2, ceil_mode=True)
        x = F.max_pool2d(self.run(x, "conv2", "3x3_reduce", "3x3"), 3, 2, ceil_mode=True)
        for name, (_, point, *_) in INCEPTION_MODULES.items():
            prefix = f"inception_{name}"
            single = self.run(x, prefix, "3x3_reduce", "3x3")
            double = self.run(x, prefix, "double_3x3_reduce", "double_3x3_1", "double_3x3_2")
            if point:
                pooled = (F.max_pool2d if name == "5b" else F.avg_pool2d)(x, 3, 1, 1)
                x = torch.cat(
                    [self.run(x, prefix, "1x1"), single, double, self.run(pooled, prefix, "pool_proj")], 1
                )
            else:
                x = torch.cat([single, double, F.max_pool2d(x, 3, 2, ceil_mode=True)], 1)
        return x


def r2plus1d_34():
    """torchvision's network with the IG-65M weights' widths and epsilon, and EgoACO's temporal strides."""
    net = video.VideoResNet(video.BasicBlock, [video.Conv2Plus1D] * 4, [3, 4, 6, 3], video.R2Plus1dStem)
    for layer, width, between in ((net.layer2, 128, 288), (net.layer3, 256, 576), (net.layer4, 512, 1152)):
        layer[0].conv2[0] = video.Conv2Plus1D(width, width, between)
    for block in (net.layer3[0], net.layer4[0]):
        block.conv1[0][3].stride = (1, 1, 1)
        block.downsample[0].stride = (1, 2, 2)
    for module in net.modules():
        if isinstance(module, nn.BatchNorm3d):
            module.eps = 1e-3
    return net


def with_random_statistics(net):
    for module in net.modules():
        if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d):
            nn.init.uniform_(module.weight, 0.5, 1.2)
            nn.init.uniform_(module.running_var, 0.5, 1.5)
            nn.init.normal_(module.bias, std=0.2)
            nn.init.normal_(module.running_mean, std=0.2)
    return net.eval().requires_grad_(False)
