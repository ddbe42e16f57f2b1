"""The backbones that are built here, as timm lacks them. Any other name is timm's."""

PVT_DEPTHS = {"pvt_medium": (3, 4, 18, 3), "pvt_large": (3, 8, 27, 3)}
PYRAMID = "patch_pyramid"
PYRAMID_ENCODER = "vit_small_patch14_dinov2.lvd142m"
RETFOUND = "retfound"
SE_BN_INCEPTION = "se_bn_inception"
VIM = "vim_small"
OWN_NAMES = (*PVT_DEPTHS, PYRAMID, RETFOUND, SE_BN_INCEPTION, VIM)
