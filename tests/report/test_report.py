import re
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from stream_detector.report.tracks import BUCKETS, KeyEvents, Outline
from tests.conftest import require_tools
from tests.history.history import BY_HOST, GAUSSIAN, MODELS, history, save

FAULTS = {row: 10 + row / 200 for row in range(1000, 4000, 300)}
MARKUP = '</svg><script>console.error("ran")</script><img src=x>{{7*7}}'


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.markup, self.tags, self.text = markup, [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data + " "

    def paths(self, style):
        drawn = (a["d"] for tag, a in self.tags if tag == "path" and a["class"] == style)
        return [data for data in drawn if not data.startswith(("M0 ", "M11 "))]  # not the legends


@pytest.fixture
def report(cli):
    def run(events, *options, command="replay"):
        status, _, err = cli(command, save("e.jsonl", events), *options, "--report", "r.html")
        assert status == 0, err
        page = Page(Path("r.html").read_text())
        assert not any(re.search("nan|inf", a.get("d", "")) for _, a in page.tags)
        return page

    return run


@pytest.mark.parametrize("options", [*MODELS.values(), ["--set", "input.window=20m"]], ids=str)
def test_every_model_gets_the_charts_that_suit_it(report, options):
    faults = dict.fromkeys(range(1000, 12_000, 1111), 20.0)  # too rare to be learned as routine
    events = [e | {"y": i in faults} for i, e in enumerate(history(faults, 12_000))]
    page = report(events, *BY_HOST, *options, "--label", "y", command="tune")
    for style in ("band", "dots alert", "score", "precision", "recall"):
        assert page.paths(style), style
    has_distribution = "auto model" not in page.text
    for style in ("contour", "bars", "ideal"):
        assert bool(page.paths(style)) == has_distribution, style
    assert page.markup.count('class="badge"') == 6


def test_the_worst_incidents_come_first_among_many_keys(report):
    hosts = [f"h{i}" for i in range(300)]
    page = report(history({39_299: 50.0, 38_007: 20.0}, 40_000, hosts, step=1), *BY_HOST)
    assert re.findall(r"e\.jsonl:(\d+)", page.text) == ["39299", "38007"]
    assert "8 of the 300 keys" in page.text
    assert len(page.markup) < 300_000


def points(page, style):
    """Of each path in this style."""
    return [np.array(re.findall(r"[\d.]+", d), float).reshape(-1, 2) for d in page.paths(style)]


def test_with_smooth_the_band_keeps_its_width_and_the_shifted_feature_is_blamed(report):
    events = history(size=560, hosts=["h"])
    for event in events[480:]:
        event["a"] += 2.5
    page = report(events, *BY_HOST, "--set", "model.smooth=25")
    assert "has lately averaged" in page.text
    close_up = points(page, "band")[0]
    lows, highs = np.split(close_up[:, 1], 2)
    widths = lows - highs[::-1]
    assert widths.min() > 0.8 * widths.max()
    *_, on_a, on_b = (
        part.split("</figure>")[0].count("h0M")
        for part in re.split("<figcaption>[ab]<", page.markup)
    )
    assert on_a > 50 > 5 > on_b


def test_contours_of_a_logarithm_keep_to_positive_values(report):
    events = [e | {"a": np.exp(e["a"]).item()} for e in history(hosts=["h"], size=1000)]
    page = report(events, *BY_HOST, *GAUSSIAN, "--set", "feature.a.transform=log")
    contours = page.markup.split("Density contours")[-1].split("</svg>")[0]
    ticks = re.findall(r'class="middle"[^>]*>([-−]?[\d.]+)<', contours)
    assert min(float(tick.replace("−", "-")) for tick in ticks) > 0


def test_incidents_a_day_are_drawn_for_a_rate(report):
    page = report(history(FAULTS), *BY_HOST, "--alert-rate", "1/d", command="tune")
    assert "Incidents a day on all history" in page.text


def test_advice_on_transforms(report):
    normal = np.random.default_rng(0).normal(size=(1500, 2)).tolist()
    events = [
        {
            "fine": a,
            "skewed": np.exp(b).item(),
            "total": 10 * i + a,
            "split": a + 20 * (i % 2),
            "flat": 1,
            "heavy": 100 + a + 10 * (i % 15 == 0),
        }
        for i, (a, b) in enumerate(normal)
    ]
    text = report(events, *GAUSSIAN, "--features", "fine,skewed,total,split,flat,heavy").text
    advice = re.split("fine|skewed|total|split|flat|heavy", text.partition("How Gaussian")[2])[1:]
    expected = ["Close to Gaussian", '"log"', '"rate"', "light", "Constant", '"mixture"']
    assert [word in said for word, said in zip(expected, advice, strict=True)] == [True] * 6
    within = np.abs(np.array(normal)[:, 0]) <= 1
    assert float(re.search(r"([\d.]+)%", advice[0])[1]) == pytest.approx(100 * within.mean(), abs=1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "events",
    [
        history(size=1),
        history(size=50),
        history({300: 1e308, 301: -1e308, 400: 1e-308}, 600),
        [event | {"a": 0, "b": 5} for event in history(size=600)],
        [event | {"a": None} for event in history(size=600)],
        [event | {"a": 1e15 + event["a"], "b": 1e-200 * event["b"]} for event in history(size=600)],
        history({500: 20.0}, 600, step=0),
        history({500: 20.0}, 600)[:300] + history({500: 20.0}, 600)[:399:-1],
        history({500: 20.0}, 600, step=10**8),
    ],
)
@pytest.mark.parametrize("kind", ["auto", "multivariate"])
def test_awkward_histories_still_get_a_page(report, events, kind):
    assert "Over time" in report(events, *BY_HOST, "--model", kind).text


def test_an_outline_keeps_every_extreme_whatever_the_batches():
    size = 5000
    values = np.random.default_rng(0).normal(size=(size, 1))
    numbers, column = np.arange(size), values[:, 0]
    times, flagged, band = numbers * 1.0, column > 3, (values - 1, values + 1)
    rows = KeyEvents(numbers, times, column, flagged, values, values, *band, flagged[:, None])
    outline = Outline(1)
    for start in range(0, size, 777):
        outline.add(rows.take(slice(start, start + 777)))
    runs = np.split(column, range(outline.width, size, outline.width))
    assert BUCKETS / 2 < len(runs) <= BUCKETS
    np.testing.assert_array_equal(outline.feature(0)[:2].T, [(r.min(), r.max()) for r in runs])


def browse(path):
    """The page as Chromium has built it, and what it wrote to its console."""
    command = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom"]
    command += ["--enable-logging=stderr", f"--user-data-dir={path.parent / 'profile'}"]
    command += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    done = subprocess.run([*command, path.as_uri()], capture_output=True, text=True, check=True)
    return Page(done.stdout), [line for line in done.stderr.splitlines() if ":CONSOLE" in line]


def test_a_browser_opens_it_without_errors_and_markup_stays_text(report, tmp_path):
    require_tools("chromium")
    feature = "<b>a"
    events = [e | {feature: e["a"]} for e in history(FAULTS, hosts=(MARKUP, "=1+1"))]
    report(events, "--key", "host", "--time", "ts", "--features", f"{feature},b")
    page, console = browse(tmp_path / "r.html")
    assert console == []
    assert all(text in page.text for text in (MARKUP, "=1+1", feature))
    assert not {"script", "img"} & {tag for tag, _ in page.tags}
    assert all(a.get("href", "#").startswith(("#", "data:")) for _, a in page.tags)
    (tmp_path / "broken.html").write_text(page.markup.replace('d="M', 'd="?', 1))
    assert browse(tmp_path / "broken.html")[1]  # so the console is being heard
