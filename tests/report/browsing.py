"""A report in a browser, used as a person would: by the mouse and the controls."""

import codecs
import csv

import numpy as np
import pytest

HOSTILE = "<script>console.error(1)</script> $x^$"


class Report:
    def __init__(self, page):
        self.page = page
        self.wait()

    def wait(self):
        self.page.wait_for_selector("[data-ready]")

    def do(self, action, *arguments, **options):
        """One of Playwright's actions on the page, and what follows from it."""
        getattr(self.page, action)(*arguments, **options)
        self.wait()

    def text(self, selector):
        return self.page.locator(selector).inner_text()

    def pixel(self, x, y):
        """Where Plotly has drawn this place, which the viewer's own geometry must agree with."""
        return self.page.evaluate(
            """([x, y]) => {
                const image = document.getElementById("image");
                image.scrollIntoView({ block: "nearest" });
                const box = image.getBoundingClientRect();
                const { xaxis, yaxis } = image._fullLayout, [i, j] = xaxis.title.text[0] === "x" ? [x, y] : [y, x];
                return [box.left + xaxis._offset + xaxis.l2p(i), box.top + yaxis._offset + yaxis.l2p(j)];
            }""",
            [x, y],
        )

    def click(self, x, y):
        self.drag((x, y))

    def drag(self, first, *places):
        self.page.mouse.move(*self.pixel(*first))
        self.page.mouse.down()
        for place in places:
            self.page.mouse.move(*self.pixel(*place))
        self.page.mouse.up()
        self.wait()

    def entry(self, name):
        return self.text(f'#values [data-name="{name}"]')

    def numbers(self, name):
        """A value and its error, or the chosen region's mean and SD. Each equals what rounds to it."""
        cell = "td.chosen" if self.page.is_checked("#subject-regions") else "td"
        parts = [part.strip() for part in self.text(f'#values [data-name="{name}"] {cell} .number').split("±")]
        (decimals,) = {len(part.partition(".")[2]) for part in parts}
        return [pytest.approx(float(part), abs=0.6 * 10**-decimals) for part in parts]

    def regions(self):
        return self.page.locator("#region-rows [type=text]").evaluate_all("(names) => names.map((name) => name.value)")

    def hidden_curves(self):
        return self.page.evaluate("spectrum.data.filter((t) => t.visible === 'legendonly').map((t) => t.name)")

    def is_in_view(self, selector):
        box, window = self.page.locator(selector).bounding_box(), self.page.viewport_size
        return 0 <= box["y"] <= window["height"] - box["height"] and 0 <= box["x"] <= window["width"] - box["width"]

    def trace(self, name):
        script = "(name) => { const t = spectrum.data.find((t) => t.name === name); return [t.x, t.y]; }"
        return np.array(self.page.evaluate(script, name), float)

    def picture(self):
        """The shown map, as (up, across)."""
        return np.array(self.page.evaluate("document.getElementById('image').data[0].z"), float)

    def limits(self):
        return self.page.evaluate("(({ zmin, zmax }) => [zmin, zmax])(document.getElementById('image').data[0])")

    def table(self, button, folder):
        """The rows of a downloaded CSV file, which Excel takes for UTF-8 only by its mark."""
        content = self.download(button, folder).read_bytes()
        assert content.startswith(codecs.BOM_UTF8)
        return list(csv.DictReader(content.decode("utf-8-sig").splitlines()))

    def download(self, button, folder, **options):
        with self.page.expect_download() as started:
            self.page.click(button, **options)
        path = folder / started.value.suggested_filename
        started.value.save_as(path)
        self.wait()
        return path
