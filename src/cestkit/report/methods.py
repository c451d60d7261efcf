"""A methods paragraph for a manuscript, made from the steps that ran."""

from collections.abc import Iterable
from typing import Any

from cestkit import __version__
from cestkit.pipeline.results import Results
from cestkit.pipeline.settings import Settings
from cestkit.plot.style import pool_label

_REFERENCES = {
    "breitling": "Breitling J, Deshmane A, Goerke S, et al. Denoising of Z-spectra for stable CEST MRI using principal "
    "component analysis. Proc Intl Soc Mag Reson Med 2019;27:0143.",
    "doepfert": "Döpfert J, Witte C, Kunth M, Schröder L. Sensitivity enhancement of (Hyper-)CEST image series by "
    "exploiting redundancies in the spectral domain. Contrast Media Mol Imaging 2014;9:100-107.",
    "malinowski": "Malinowski ER. Determination of the number of factors and the experimental error in a data matrix. "
    "Anal Chem 1977;49:612-617.",
    "gavish": "Gavish M, Donoho DL. Optimal shrinkage of singular values. IEEE Trans Inf Theory 2017;63:2137-2152."
    " doi 10.1109/TIT.2017.2653801.",
    "wasabi": "Schuenke P, et al. Simultaneous mapping of water shift and B1 (WASABI). Magn Reson Med 2017;77:571-580."
    " doi 10.1002/mrm.26133.",
    "wassr": "Kim M, et al. Water saturation shift referencing (WASSR) for chemical exchange saturation transfer "
    "(CEST) experiments. Magn Reson Med 2009;61:1441-1450. doi 10.1002/mrm.21873.",
    "deshmane": "Deshmane A, et al. 3D gradient echo snapshot CEST MRI with low power saturation for human studies at "
    "3T. Magn Reson Med. doi 10.1002/mrm.27569.",
    "zaiss": "Zaiss M, et al. Inverse Z-spectrum analysis for spillover-, MT-, and T1-corrected steady-state pulsed "
    "CEST-MRI. NMR Biomed 2014;27(3). doi 10.1002/nbm.3054.",
    "windschuh": "Windschuh J, Zaiss M, Meissner JE, et al. Correction of B1-inhomogeneities for "
    "relaxation-compensated CEST imaging at 7 T. NMR Biomed 2015;28:529-537.",
}
_RECONSTRUCTIONS = {
    "subspace": "in a low-rank spectral subspace with a reweighted joint total variation penalty",
    "svt": "by nuclear-norm minimization with singular value thresholding <doepfert>",
    "fft": "by Fourier transform",
}
_RANK_RULES = {
    "malinowski": " by Malinowski's indicator <malinowski>",
    "median": " by the median rule",
    "nelson": " by Nelson's rule",
}
_PLAIN = {
    "scalp removal": "The scalp was removed by morphological opening.",
    "WASABI": "B0 and B1 were mapped with WASABI <wasabi>.",
    "WASSR": "B0 was mapped with WASSR <wassr>.",
    "T1 fit": "T1 was mapped by an exponential fit to a recovery series.",
    "normalization": "The signal was divided by the unsaturated signal M0.",
    "averaging": "Repeated measurements were averaged.",
    "tissue classes": "CSF, gray and white matter were labeled by their magnetization transfer at 6 to 20 ppm.",
}


def methods_paragraph(results: Results) -> tuple[str, list[str]]:
    """The text with numbered citations, and the references in that order."""
    sentences = (_sentence(name, results) for name, step in results.steps.items() if step.ran)
    text = " ".join([f"The data were processed with cestkit {__version__}.", *filter(None, sentences)])
    cited = sorted((key for key in _REFERENCES if f"<{key}>" in text), key=lambda key: text.index(f"<{key}>"))
    for number, key in enumerate(cited, 1):
        text = text.replace(f"<{key}>", f"[{number}]")
    return text, [_REFERENCES[key] for key in cited]


def _sentence(name: str, results: Results) -> str | None:
    facts, settings = results.steps[name].facts, results.settings
    match name:
        case "reconstruction":
            return f"Images were reconstructed {_RECONSTRUCTIONS[facts['method']]}."
        case "motion correction":
            return _motion(facts)
        case "denoising":
            return _denoising(facts, settings)
        case "B0 correction":
            source = "a field map" if facts["source"] == "map" else "a Lorentzian fit to its water line"
            return f"Each voxel's offsets were shifted by ΔB0 from {source}."
        case "MTRasym":
            return f"MTRasym was taken at {settings.asym_ppm:g} ppm."
        case "Lorentzian fit":
            return _fit(facts, settings, with_t1="t1" in results.maps)
        case "agents":
            centers = _listed(f"{center:.1f}" for center in facts["centers_ppm"])
            return f"The CEST effect (S_off - S_on) / S_off <doepfert> was mapped at {centers} ppm."
        case "B1 correction":
            what, levels = (
                "contrasts" if facts["on"] == "maps" else "spectra",
                _listed(f"{b:g}" for b in facts["levels_ut"]),
            )
            return (
                f"The {what} at {levels} µT were interpolated to {facts['target_ut']:g} µT using a B1 map <windschuh>."
            )
    return _PLAIN.get(name)


def _listed(words: Iterable[str]) -> str:
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def _motion(facts: dict[str, Any]) -> str:
    if not facts["corrected"]:
        return "Groupwise rigid registration found no detectable motion, so the images were not resampled."
    return (
        f"All frames were rigidly registered{' in-plane' * facts['in_plane']} to the first M0 image by groupwise "
        "low-rank registration, and resampled once with cubic B-splines."
    )


def _denoising(facts: dict[str, Any], settings: Settings) -> str:
    if facts["method"] != "pca":
        return (
            f"The series was denoised by projection on {facts['rank']} spectral components <breitling>, followed by "
            "optimal shrinkage of singular values <gavish> within groups of similar voxels."
        )
    paper = "<breitling>" if settings.center == "spectrum" else "<doepfert>"
    kept = f"{facts['rank']} components{_RANK_RULES.get(str(settings.rank), '')}"
    return f"The series was denoised by principal component analysis {paper}, keeping {kept}."


def _fit(facts: dict[str, Any], settings: Settings, with_t1: bool) -> str:
    return (
        f"A sum of Lorentzian lines ({_listed(map(pool_label, facts['pools']))}) was fitted to each spectrum"
        f"{' in two stages <deshmane>' * facts['two_stages']} by bounded least squares, giving MTR_LD"
        f"{', AREX' * with_t1} and MTR_Rex <zaiss> with the {settings.z_lab} Z as label."
    )
