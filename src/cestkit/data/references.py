"""Citations in methods sentences. A reference that one module alone cites is written in that module."""

import re

_CITATION = re.compile(r"<<(.+?)>>")


def cite(reference: str) -> str:
    """The text that cites this reference in a sentence."""
    return f"<<{reference}>>"


def numbered(text: str) -> tuple[str, list[str]]:
    """The text with its citations as [1], [2], ..., and the references in that order."""
    references = list(dict.fromkeys(_CITATION.findall(text)))
    return _CITATION.sub(lambda citation: f"[{references.index(citation[1]) + 1}]", text), references


BREITLING = cite(
    "Breitling J, Deshmane A, Goerke S, et al. Denoising of Z-spectra for stable CEST MRI using principal "
    "component analysis. Proc Intl Soc Mag Reson Med 2019;27:0143."
)
DOEPFERT = cite(
    "Döpfert J, Witte C, Kunth M, Schröder L. Sensitivity enhancement of (Hyper-)CEST image series by "
    "exploiting redundancies in the spectral domain. Contrast Media Mol Imaging 2014;9:100-107."
)
