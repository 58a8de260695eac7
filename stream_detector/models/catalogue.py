"""The models and baselines that settings can name."""

from collections.abc import Callable

from stream_detector.config.model import ModelSettings
from stream_detector.models.auto.model import AutoModel
from stream_detector.models.base import Model
from stream_detector.models.baselines.scaling import RobustScaling, sample_size
from stream_detector.models.baselines.season import Season
from stream_detector.models.combine import WithBaseline
from stream_detector.models.gaussian.model import GaussianModel
from stream_detector.models.gaussian.smooth import SmoothModel
from stream_detector.models.mixture.model import MixtureModel
from stream_detector.models.one_class.model import OneClassModel
from stream_detector.state.table import Store

# By model.kind, whose choices are in config/model.py.
MODELS: dict[str, Callable[[ModelSettings, int, Store], Model]] = {
    "auto": AutoModel,
    "multivariate": GaussianModel,
    "independent": GaussianModel,
    "mixture": MixtureModel,
    "one-class": OneClassModel,
}


def build_model(settings: ModelSettings, features: int, store: Store) -> Model:
    """Values pass through the season, then the scaling, and then reach the model."""
    kind = SmoothModel if settings.smooth else MODELS[settings.kind]
    if settings.scaling == "robust":
        warmup = settings.warmup_events(features)
        rest = settings.model_copy(update={"warmup": warmup - sample_size(warmup)})
        model: Model = kind(rest, features, store)
        model = WithBaseline(RobustScaling(settings, features, store), model)
    else:
        model = kind(settings, features, store)
    return WithBaseline(Season(settings, features, store), model) if settings.season else model
