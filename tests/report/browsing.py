"""A report in a browser, used as a person would: by the mouse and the controls."""

import numpy as np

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
        return self.text(f'#values [data-name="{name}"] dd')

    def numbers(self, name):
        """A value and its error, or a mean and its SD."""
        return [float(part) for part in self.text(f'#values [data-name="{name}"] .number').split("±")]

    def trace(self, name):
        script = "(name) => { const t = spectrum.data.find((t) => t.name === name); return [t.x, t.y]; }"
        return np.array(self.page.evaluate(script, name), float)

    def picture(self):
        """The shown map, as (up, across)."""
        return np.array(self.page.evaluate("document.getElementById('image').data[0].z"), float)

    def limits(self):
        return self.page.evaluate("(({ zmin, zmax }) => [zmin, zmax])(document.getElementById('image').data[0])")

    def download(self, button, folder):
        with self.page.expect_download() as started:
            self.page.click(button)
        path = folder / started.value.suggested_filename
        started.value.save_as(path)
        self.wait()
        return path
