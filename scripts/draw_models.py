#!/usr/bin/env python3
"""Draws the pictures in docs/models.md, from simulated events and the real detector."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from stream_detector import Detector

ROOT = Path(__file__).parent.parent
GREY, RED, BLUE = "#8a94a0", "#d62728", "#dbe9f6"


def plain(features=1, kind="multivariate", **settings):
    return Detector([f"x{j}" for j in range(features)], kind, **settings)


def preset(name, features=1):
    return Detector.from_config(ROOT / f"config/{name}.toml", [f"x{j}" for j in range(features)])


def panels(detectors, labels, across):
    shape = (1, 2) if across else (2, 1)
    _, axes = plt.subplots(*shape, figsize=(8, 3.8), sharex=True, sharey=True, layout="constrained")
    for axis, (title, detector) in zip(axes, detectors.items(), strict=True):
        axis.set_title(title, loc="left", fontsize=10)
        axis.set(xlabel=labels[0], ylabel=labels[1])
        axis.spines[["top", "right"]].set_visible(False)
        axis.label_outer()
        yield axis, detector


def save(name):
    plt.savefig(ROOT / f"docs/images/model-{name}.png", dpi=90)
    plt.close()


def over_time(name, detectors, along, values, labels, times=None):
    for axis, detector in panels(detectors, labels, across=False):
        flagged = detector.update(values, times=times).flagged
        axis.plot(along, values, color=GREY, linewidth=0.5)
        axis.plot(along[flagged], values[flagged], "o", color=RED, markersize=3)
    save(name)


def in_the_plane(name, detectors, events, odd, labels):
    """Shades where a new event would not be flagged, and marks the odd ones by their verdict."""
    everything = np.vstack([events, odd])
    margin = 0.15 * np.ptp(everything, axis=0)
    x, y = np.linspace(everything.min(axis=0) - margin, everything.max(axis=0) + margin, 200).T
    grid = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    for axis, detector in panels(detectors, labels, across=True):
        detector.update(events)
        usual = ~detector.score(grid).flagged.reshape(200, 200)
        axis.contourf(x, y, usual, levels=[0.5, 1.5], colors=[BLUE])
        axis.plot(*events.T, ".", color=GREY, markersize=2)
        axis.scatter(*odd.T, c=np.where(detector.score(odd).flagged, RED, "black"), zorder=3)
    save(name)


def gaussians(random):
    load = random.normal(50, 10, 2000)
    events = np.c_[load, 2 * load + random.normal(0, 5, 2000)]
    detectors = {"independent": plain(2, kind="independent"), "multivariate": plain(2)}
    in_the_plane("gaussian", detectors, events, np.array([[35, 130]]), ("cpu", "latency"))


def mixture(random):
    values = 20 * random.gamma(2, size=4000) + 150 * (random.random(4000) < 0.005)
    values[3200] = 520
    detectors = {"multivariate": plain(), "metrics.toml": preset("metrics")}
    over_time("mixture", detectors, np.arange(4000), values, ("event", "latency"))


def season(random):
    days = np.arange(0, 7, 1 / 288)
    values = 100 - 40 * np.cos(2 * np.pi * days) + random.normal(0, 3, len(days))
    values[(days > 5.03) & (days < 5.06)] += 60
    detectors = {"multivariate": plain(), 'season = "1d"': plain(season="1d")}
    over_time("season", detectors, days, values, ("day", "requests"), 86_400 * (20_000 + days))


def smooth(random):
    values = random.normal(32, 0.4, 2500)
    values[1500:1850] -= 1
    detectors = {"multivariate": plain(), "sensors.toml": preset("sensors")}
    over_time("smooth", detectors, np.arange(2500), values, ("reading", "flow"))


def records(random):
    events = np.exp(0.5 * random.normal(size=(3000, 2)) + 0.3 * random.normal(size=(3000, 1)))
    detectors = {"multivariate": plain(2), "records.toml": preset("records", 2)}
    in_the_plane("records", detectors, events * [40, 3], np.array([[60, 35]]), ("amount", "items"))


def one_class(random):
    angle = random.uniform(0, 2 * np.pi, 2000)
    events = np.c_[np.cos(angle), np.sin(angle)] * random.normal(5, 0.3, (2000, 1))
    detectors = {"multivariate": plain(2), "one-class": plain(2, kind="one-class")}
    in_the_plane("one-class", detectors, events, np.array([[0, 0], [8, 8]]), ("x", "y"))


if __name__ == "__main__":
    (ROOT / "docs/images").mkdir(exist_ok=True)
    for draw in (gaussians, mixture, season, smooth, records, one_class):
        draw(np.random.default_rng(0))
