"""cestkit simulate"""

from typing import Any

from cestkit.cli.console import say
from cestkit.cli.flags import Output, Overwrite, with_options
from cestkit.physics.options import SpectrumOptions
from cestkit.simulation.options import BrainOptions, XenonOptions


@with_options(BrainOptions)
def brain(*, output: Output, overwrite: Overwrite = False, **options: Any) -> None:
    """Simulate a brain scan with lesions, motion, B0 and B1 errors and noise, and save the ground truth."""
    from cestkit.jobs.simulate import write_brain

    write_brain(output, options, overwrite=overwrite)
    say(f"The scan is {output / 'cest.nii.gz'}, and the ground truth is in {output / 'truth'}")


@with_options(XenonOptions)
def xenon(*, output: Output, overwrite: Overwrite = False, **options: Any) -> None:
    """Simulate the k-space of the two-compartment xenon phantom of Döpfert et al., and save the ground truth."""
    from cestkit.jobs.simulate import write_xenon

    write_xenon(output, XenonOptions.checked(**options).model_dump(), overwrite=overwrite)
    say(f"The k-space is {output / 'kspace.cfl'}, and the ground truth is in {output / 'truth'}")


@with_options(SpectrumOptions)
def spectrum(*, output: Output, overwrite: Overwrite = False, **options: Any) -> None:
    """Simulate a Z-spectrum with the Bloch-McConnell equations."""
    from cestkit.jobs.spectrum import write_spectrum

    for note in write_spectrum(output, SpectrumOptions.checked(**options), overwrite=overwrite):
        say(note)
    say(f"The table is {output / 'spectrum.csv'}, and the plot {output / 'spectrum.png'}")
