import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import cestkit as ck
from cestkit import plot
from cestkit.plot.style import view_of


def test_each_figure_returns_its_axes_with_units_and_saves_as_svg(small_scan):
    results = ck.run(small_scan.series)
    level = results.levels[0]
    for draw, data in (
        (plot.spectrum, (level.z, results.mask)),
        (plot.fit, (level.outcomes["lorentzian"].findings.fit, level.measured, (20, 20, 0))),
        (plot.eigenvalues, results.denoising),
        (plot.motion, results.motion),
    ):
        ax, svg = Figure().add_subplot(), io.StringIO()
        assert draw(*data, ax=ax) is ax
        assert "(" in ax.get_xlabel() and "(" in ax.get_ylabel()
        assert ax.xaxis_inverted() == (draw in (plot.spectrum, plot.fit))
        ax.figure.savefig(svg, format="svg")
        assert "<svg" in svg.getvalue()


@pytest.mark.parametrize("affine", [np.eye(4), np.diag([-1.0, -1, 1, 1]), np.eye(4)[[1, 0, 2, 3]]])
def test_the_right_of_the_subject_is_where_the_r_is(affine):
    values = np.arange(12.0).reshape(3, 4, 1) - 3
    ax = plot.maps(values, "b0", affine=affine, ax=Figure().add_subplot())
    image = ax.images[0]
    world = {value: affine @ [*index, 1] for index, value in np.ndenumerate(values)}
    screen = np.asarray(image.get_array())[:: 1 if ax.yaxis_inverted() else -1, :: -1 if ax.xaxis_inverted() else 1]
    assert [text.get_text() for text in sorted(ax.texts, key=lambda text: text.get_position())] == ["R", "L"]
    assert world[screen[0, 0]][0] > world[screen[0, -1]][0] and world[screen[0, 0]][1] > world[screen[-1, 0]][1]
    np.testing.assert_array_equal(view_of(affine).upright(values[..., 0]), screen)  # as the report's sections have it
    assert (image.get_cmap().name, image.norm.vmin) == ("RdBu_r", -image.norm.vmax)


def test_the_fit_of_a_region_is_the_mean_of_its_voxels(small_scan):
    z, region = small_scan.z, small_scan.head.lesions == 1
    fit = ck.fit_lorentzian(z, mask=region)
    data, fitted = plot.fit(fit, z, ck.Volume(region), ax=Figure().add_subplot()).lines[:2]
    np.testing.assert_allclose(data.get_ydata(), z.data[region].mean(0)[np.argsort(z.offsets_ppm)], atol=1e-6)
    offset, value = fitted.get_xydata()[130]
    assert value == pytest.approx(fit.curve(offset)[region].mean())


def test_a_map_takes_another_color_map():
    ax = plot.maps(np.ones((3, 3)), "b0", cmap="gray", ax=Figure().add_subplot())
    assert ax.images[0].get_cmap().name == "gray"
