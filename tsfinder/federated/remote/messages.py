"""All that passes between the hub and a site: JSON that must fit one of these forms, and arrays. Never code."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter
from safetensors import SafetensorError
from safetensors.numpy import load, save

from tsfinder import config
from tsfinder.columns import Floats
from tsfinder.federated.aggregation import change, moved
from tsfinder.federated.client import Update
from tsfinder.model.metrics import BINS, ScoreCounts
from tsfinder.model.stored import Weights

PROTOCOL = 1
RECORD = "tsfinder"
"""Its name inside a Flower message."""

STRONG_MASKS = "strong_masks"
"""The key by which a site offers them and a hub asks for them. Peers that lack them ignore it."""

_COUNTS = "validation"
_LARGEST = 10**9
_Loss = Annotated[float, Field(ge=0, le=_LARGEST)]
_Short = Annotated[str, Field(max_length=300)]


class _Form(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Plan(_Form):
    """The hub's settings for one training, which win over a site's own."""

    job: Annotated[str, Field(pattern=r"^[0-9a-f]{1,64}$")]
    model: config.Model
    federated: config.Federated
    privacy: config.Privacy
    balance: Literal["none", "1:1", "1:1.5", "1:2"]

    @classmethod
    def of(cls, settings: config.Settings, job: str) -> Self:
        sections = settings.model_dump(include={"model", "federated", "privacy"})
        return cls(job=job, balance=settings.training.balance, **sections)

    def over(self, settings: config.Settings) -> config.Settings:
        sections = {"model": self.model, "federated": self.federated, "privacy": self.privacy}
        return settings.changed(training={"balance": self.balance}).model_copy(update=sections)


class Greet(_Form):
    kind: Literal["greet"] = "greet"


class Hello(_Form):
    kind: Literal["hello"] = "hello"
    protocol: int = PROTOCOL
    feature_hash: _Short
    profile: _Short
    can_train: bool
    """Whether it has enough sessions of both classes. If not, it only receives the model."""
    needs_secure_aggregation: bool
    strong_masks: bool = True
    """It travels beside the JSON, because an older hub refuses a form with a field that it does not know."""


class Refuse(_Form):
    kind: Literal["refuse"] = "refuse"
    reason: _Short


class Train(_Form):
    """With the global weights."""

    kind: Literal["train"] = "train"
    plan: Plan
    round: int = Field(ge=1)
    learning_rate: float
    seed: int


class Trained(_Form):
    """With the new weights, and counts of validation sessions by label and score."""

    kind: Literal["trained"] = "trained"
    sessions: int = Field(ge=1, le=_LARGEST)
    loss: _Loss
    validation_losses: tuple[_Loss, _Loss]
    """Of the new weights, and of the global ones."""


class Finish(_Form):
    """With the global weights of the round that is kept."""

    kind: Literal["finish"] = "finish"
    plan: Plan
    round: int


class Stop(_Form):
    """The hub gives up for want of sites. It names none of them."""

    kind: Literal["stop"] = "stop"


class Done(_Form):
    kind: Literal["done"] = "done"


class Failed(_Form):
    kind: Literal["failed"] = "failed"
    error: _Short
    """Only the name of its class, since its text could quote a log."""


Form = Greet | Hello | Refuse | Train | Trained | Finish | Stop | Done | Failed
_FORMS: TypeAdapter[Form] = TypeAdapter(Annotated[Form, Field(discriminator="kind")])

Packed = dict[str, str | bytes | bool]


def pack(form: Form, arrays: Weights | None = None) -> Packed:
    packed: Packed = {"form": form.model_dump_json(exclude={STRONG_MASKS}), "arrays": save(arrays or {})}
    return packed | {STRONG_MASKS: form.strong_masks} if isinstance(form, Hello) else packed


def unpack(packed: Packed) -> tuple[Form, Weights]:
    """Raises ValueError for anything else."""
    text, arrays = packed.get("form"), packed.get("arrays")
    if not isinstance(text, str) or not isinstance(arrays, bytes):
        raise ValueError("it lacks its form or its arrays")
    try:
        form = _FORMS.validate_json(text)
        if isinstance(form, Hello):
            form = form.model_copy(update={STRONG_MASKS: packed.get(STRONG_MASKS) is True})
        return form, load(arrays)
    except (KeyError, TypeError, SafetensorError) as error:
        raise ValueError(str(error)) from None


def pack_update(update: Update) -> Packed:
    both = update.personal, update.shared
    counts = np.array([[scores.crawlers, scores.humans] for scores in both], np.float32)
    # Noise can make a loss astronomical, and that is no reason to lose the update.
    raw_losses = [update.loss, update.personal.total_loss, update.shared.total_loss]
    losses = np.nan_to_num(raw_losses, nan=_LARGEST).clip(max=_LARGEST).tolist()
    form = Trained(sessions=update.samples, loss=losses[0], validation_losses=losses[1:])
    return pack(form, update.weights | {_COUNTS: counts})


def unpack_update(form: Trained, arrays: Weights) -> Update:
    counts = arrays.pop(_COUNTS, np.zeros(0)).astype(float)
    if counts.shape != (2, 2, BINS) or not ((counts >= 0) & (counts <= _LARGEST)).all():
        raise ValueError("its counts are malformed")
    personal, shared = (
        ScoreCounts(crawlers, humans, loss)
        for (crawlers, humans), loss in zip(counts, form.validation_losses, strict=True)
    )
    return Update(arrays, form.sessions, form.loss, personal, shared, None, "the site's")


def summand_length(shared: Weights) -> int:
    return sum(values.size for values in shared.values()) + 3


def as_summand(update: Update, shared: Weights) -> list[Floats]:
    """For secure aggregation: the change of each weight, then the losses, so that the hub learns only their means."""
    validated = update.personal.sessions > 0
    losses = [update.loss, update.personal.summary()["loss"] if validated else 0, validated]
    changes = [values.ravel() for _, values in sorted(change(update.weights, shared).items())]
    return [np.concatenate([*changes, losses], dtype=np.float64)]


def from_mean(mean: Floats, shared: Weights) -> Update:
    """What every site is taken to have sent, from the mean of their summands."""
    names, (loss, validation_loss, validated) = sorted(shared), mean[-3:].tolist()
    changes = np.split(mean[:-3], np.cumsum([shared[name].size for name in names])[:-1])
    weights = moved(shared, {n: flat.reshape(shared[n].shape) for n, flat in zip(names, changes, strict=True)})
    one = (
        ScoreCounts(humans=np.eye(1, BINS)[0], total_loss=validation_loss / validated)
        if validated > 1e-3
        else ScoreCounts()
    )
    return Update(weights, 1, loss, one, ScoreCounts(), None, "the site's")
