"""The default denoiser and the papers' PCA."""
