"""The backbones that are built here, as timm lacks them. Any other name is timm's."""

PVT_DEPTHS = {"pvt_medium": (3, 4, 18, 3), "pvt_large": (3, 8, 27, 3)}
RETFOUND = "retfound"
SE_BN_INCEPTION = "se_bn_inception"
VIM = "vim_small"
OWN_NAMES = (*PVT_DEPTHS, RETFOUND, SE_BN_INCEPTION, VIM)
