"""What is made of the spectra: a module for each analysis. `base` says what one must provide."""
