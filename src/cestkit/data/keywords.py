"""The functions' options, for editors. Made by `python docs/make_reference.py`."""

from typing import Any, Literal, TypedDict


class CalibratePhKeywords(TypedDict, total=False):
    agent: Any
    ph_column: Any
    b1_ut: float | None


class SimulateXenonKeywords(TypedDict, total=False):
    size: int
    lines: int
    center_lines: int
    seed: int
    noise: float


class CompareKeywords(TypedDict, total=False):
    paired: bool
    subject: Any
    reference: Any
    covariate: Any
    categorical: Any
    continuous: Any
    table: Any
    where: Any
    exclude: Any
    exclude_grade: Any
    mixed_protocols: bool
    map: Any
    region: Any
    statistic: Literal["mean", "median", "measured"] | str


class SimulateBrainKeywords(TypedDict, total=False):
    pulse_shape: Any
    pulses: int | None
    pulse_s: float | None
    duty_cycle: float | None
    slices: int
    b1_ut: float
    offsets: Any
    saturation_s: float | None
    larmor_mhz: float
    noise: float
    motion: float
    artifacts: float
    seed: int
    sequence: Any


class LoadKeywords(TypedDict, total=False):
    pulse_shape: Any
    pulses: int | None
    pulse_s: float | None
    duty_cycle: float | None
    offsets: Any
    offset_unit: Any
    offset_repeats: int
    larmor_mhz: float | None
    nucleus: Any
    saturation_s: float | None
    flip_deg: float | None
    m0: Any
    m0_frames: Any
    normalized: bool
    series: int | None
    table_layout: Any
    third_axis: Any


class LoadKspaceKeywords(LoadKeywords, total=False):
    pass


class LoadTablesKeywords(LoadKeywords, total=False):
    pass


class PlanKeywords(TypedDict, total=False):
    pulse_shape: Any
    pulses: int | None
    pulse_s: float | None
    duty_cycle: float | None
    larmor_mhz: float | None
    b1_ut: Any
    saturation_s: Any
    sequence: Any
    pools: Any
    pool_values: Any
    snr: float
    sample: Any
    asym_ppm: float
    model: Any
    z_lab: Literal["fitted", "measured"] | str
    plof_model: Any
    three_point_ppm: Any
    ld_ppm: Any


class FitTablesKeywords(TypedDict, total=False):
    b0_correction: bool
    b1_ut: Any
    analysis: Any
    sample: Any
    power: Any
    asym_ppm: float
    model: Any
    z_lab: Literal["fitted", "measured"] | str
    plof_model: Any
    three_point_ppm: Any
    ld_ppm: Any
    change_ppm: Any
    ph_calibration: Any
    ph_agent: Any
    baseline_passes: int | None
    pass_s: float | None
    pools: Any
    pool_values: Any
    sequence: Any
    signal: Literal["longitudinal", "transverse"] | str
    free: Any
    beyond_ppm: float
    exact: bool
    fingerprint: bool
    quesp_ppm: Any
    agents_ppm: Any
    band_ppm: float | None


class RunKeywords(FitTablesKeywords, total=False):
    preset: Any
    same_patient: bool
    recon_method: Literal["subspace", "svt", "fft"] | str
    motion: bool
    denoiser: Literal["grouped", "pca", "none"] | str
    rank: Any
    center: Literal["spectrum", "voxel"] | str
    check: bool
    check_ppm: float
    denoise_on: Literal["raw", "corrected"] | str
    brain: bool
    species: Literal["auto", "human", "rodent"] | str
    m0_drift: Literal["smooth", "voxel"] | str
    b0_check: bool
    b1_target_ut: float | None
    b1_on: Literal["maps", "z"] | str
    repeats: Literal["average", "apart", "pooled"] | str


class RunBatchKeywords(RunKeywords, total=False):
    scheduler: Any
    workers: int | None
    mask: Any
    pulse_shape: Any
    pulses: int | None
    pulse_s: float | None
    duty_cycle: float | None
    offsets: Any
    offset_unit: Any
    offset_repeats: int
    larmor_mhz: float | None
    nucleus: Any
    saturation_s: float | None
    flip_deg: float | None
    m0: Any
    m0_frames: Any
    normalized: bool
    series: int | None
    table_layout: Any
    third_axis: Any
    b0_map: Any
    b0_map_after: Any
    b1_map: Any
    t1_map: Any
    t2_map: Any
    wasabi: Any
    wasabi_offsets: Any
    wasabi_tp_s: float | None
    wasabi_b1_ut: float | None
    wassr: Any
    wassr_offsets: Any
    t1_series: Any
    t1_delays_s: Any
    b0_unit: Any
    b0_delta_te_ms: float | None
    b1_unit: Any
    t1_unit: Any
    t2_unit: Any
    before: Any
    before_m0: Any
    rois: Any
    roi_names: Any
    tissue: Any
    anatomy: Any
    template: Any
    report: bool
