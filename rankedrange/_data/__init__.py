"""The features: their scores, gradients, Gram products and whitening, whether dense or sparse."""
