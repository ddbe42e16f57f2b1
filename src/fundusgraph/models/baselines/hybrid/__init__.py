"""What MVCINN, LFMVDR, MVTSM and SMVDR share. All pass a convolution's maps on as tokens."""
