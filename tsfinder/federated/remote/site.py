"""What a site does with each message from the hub."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import cast

from flwr.app import ConfigRecord, Error, Message, RecordDict

from tsfinder.columns import Floats
from tsfinder.config import Settings
from tsfinder.errors import UserError
from tsfinder.federated.aggregation import fault_in, personalised
from tsfinder.federated.client import Update, detector_step
from tsfinder.federated.dataset import Dataset, Split
from tsfinder.federated.privacy import clipped
from tsfinder.federated.remote import messages
from tsfinder.federated.remote.masks import Masker, is_secure
from tsfinder.federated.remote.messages import Hello, Packed, Plan, pack
from tsfinder.model.stored import Weights, load_weights, save_weights
from tsfinder.model.widths import narrowed, widened

log = logging.getLogger(__name__)


class Site:
    """Its personal weights of each round stay in `folder`, so that either side can be restarted."""

    def __init__(
        self,
        hello: Hello,
        data: Dataset | None,
        split: Split | None,
        settings: Settings,
        folder: Path,
        conclude: Callable[[Settings, Weights, Weights | None], None],
    ) -> None:
        """`conclude` gets the training's settings, the global weights, and the site's own if it has any."""
        self._hello, self._data, self._split, self._settings = (
            hello,
            data and data.without_added_features(),
            split,
            settings,
        )
        self._folder, self._conclude = folder, conclude
        self._masker = Masker(settings.federation.allow_weak_masks)
        self.setback: str | None = None
        """Why it ended without a model, if it did."""

    def answer(self, message: Message) -> tuple[Message, bool]:
        """The reply, and whether it is the last."""
        try:
            if is_secure(message):
                return self._masker.answer(message, self._summand), False
            packed, last = self.reply(cast(Packed, message.content.config_records[messages.RECORD]))
        except UserError:
            raise
        except Exception as error:
            log.warning("Could not answer the hub: %s: %s", type(error).__name__, str(error).partition("\n")[0])
            if is_secure(message):
                return Message(Error(0, type(error).__name__), reply_to=message), False
            packed, last = pack(messages.Failed(error=type(error).__name__)), False
        return Message(RecordDict({messages.RECORD: ConfigRecord(dict(packed))}), reply_to=message), last

    def reply(self, packed: Packed) -> tuple[Packed, bool]:
        form, shared = messages.unpack(packed)
        match form:
            case messages.Greet():
                return pack(self._hello), False
            case messages.Train():
                if self._settings.privacy.secure_aggregation:
                    raise UserError(
                        "The hub asked for weights in the clear, and privacy.secure_aggregation forbids it."
                    )
                return messages.pack_update(self._train(form, shared)), False
            case messages.Finish():
                self._conclude(form.plan.over(self._settings), widened(shared), self._personal(form.plan, form.round))
                for file in self._folder.glob("*.safetensors"):
                    file.unlink()
                return pack(messages.Done()), True
            case messages.Refuse():
                self.setback = f"The hub refused this site: {form.reason}."
                return pack(messages.Done()), True
            case messages.Stop():
                self.setback = "The hub gave up, because too few sites took part. Join again when it is run again."
                return pack(messages.Done()), True
        raise ValueError(f"a site takes no message of kind {form.kind}")

    def _summand(self, packed: Packed) -> list[Floats]:
        form, shared = messages.unpack(packed)
        if not isinstance(form, messages.Train):
            raise ValueError(f"a message of kind {form.kind} cannot be summed")
        update = self._train(form, shared)
        if fault := fault_in(update.weights, shared, form.plan.federated.max_update_norm):  # the hub cannot check it
            raise ValueError(fault)
        return messages.as_summand(update, shared)

    def _train(self, form: messages.Train, shared: Weights) -> Update:
        if self._data is None or self._split is None or not self._hello.can_train:
            raise ValueError("it has too few sessions to train on")
        plan, number, shared = form.plan, form.round, widened(shared)
        if not plan.privacy.at_least(self._settings.privacy):
            raise UserError(
                f"The hub has privacy.clip = {plan.privacy.clip} and privacy.noise = {plan.privacy.noise}, which "
                "protect less than this site's own settings. Have the hub change them, or leave yours out."
            )
        start = personalised(shared, self._personal(plan, number - 1), plan.federated.global_share)
        task = detector_step(plan.over(self._settings))(start, shared, form.learning_rate, form.seed)
        update = task.run(self._data, self._split, None)
        if not fault_in(update.weights, shared, plan.federated.max_update_norm):
            self._folder.mkdir(parents=True, exist_ok=True)
            save_weights(self._folder / f"{plan.job}-{number:06}.safetensors", {"own": update.weights}, "")
        log.info("Round %d: training loss %.3f", number, update.loss)
        return replace(update, weights=narrowed(clipped(update.weights, shared, plan.privacy.clip)))

    def _personal(self, plan: Plan, until: int) -> Weights | None:
        """The site's weights from the last round, up to `until`, in which it trained."""
        files = [file for file in self._folder.glob(f"{plan.job}-*.safetensors") if int(file.stem[-6:]) <= until]
        return load_weights(max(files))[0]["own"] if files else None
