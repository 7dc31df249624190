"""Flower's SecAgg+ for one round. It speaks only to Flower's older strategies, so here is one that is just a tray."""

import math
from collections.abc import Callable, Mapping
from typing import Any, cast

from flwr.app import ArrayRecord, ConfigRecord, Context, Message, RecordDict
from flwr.client.mod import secaggplus_mod
from flwr.common import Code, FitIns, FitRes, Parameters, Status, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS
from flwr.compat.common.recorddict_compat import fitres_to_recorddict, recorddict_to_fitins
from flwr.server import LegacyContext
from flwr.server.compat.grid_client_proxy import GridClientProxy
from flwr.server.strategy import FedAvg
from flwr.server.workflow import SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD, Key

from tsfinder.columns import Floats
from tsfinder.federated.remote.link import Link
from tsfinder.federated.remote.messages import Packed

LARGEST_CHANGE = 256.0
"""Of one weight in one round. A site cuts anything larger before it masks it."""


class _Tray(FedAvg):
    def __init__(self, link: Link, requests: Mapping[int, Packed]) -> None:
        super().__init__()
        self._fits = [
            (GridClientProxy(node, link, link.run.run_id), FitIns(Parameters([], ""), dict(packed)))
            for node, packed in requests.items()
        ]
        self.mean: Floats | None = None
        self.nodes: list[int] = []

    def configure_fit(self, server_round: int, parameters: Parameters, client_manager: Any) -> Any:
        return self._fits

    def aggregate_fit(self, server_round: int, results: Any, failures: Any) -> Any:
        self.nodes, [self.mean] = (
            [proxy.node_id for proxy, _ in results],
            parameters_to_ndarrays(results[0][1].parameters),
        )
        return None, {}


def secure_mean(
    link: Link, requests: Mapping[int, Packed], number: int, timeout: float
) -> tuple[Floats | None, list[int]]:
    """The mean of the nodes' summands, and the nodes that are in it. More than half must see the round through."""
    tray, count = _Tray(link, requests), len(requests)
    state = RecordDict(
        {MAIN_CONFIGS_RECORD: ConfigRecord({Key.CURRENT_ROUND: number}), MAIN_PARAMS_RECORD: ArrayRecord()}
    )
    workflow = SecAggPlusWorkflow(
        num_shares=1.0,
        reconstruction_threshold=(count // 2 + 1) / max(count, 1),
        max_weight=1,
        clipping_range=LARGEST_CHANGE,
        quantization_range=2 ** (30 - math.ceil(math.log2(max(count, 1)))),  # their sum must fit 32 bits
        timeout=timeout,
    )
    try:
        workflow(link, LegacyContext(Context(link.run.run_id, 0, {}, state, {}), strategy=tray))
    except (KeyError, ValueError, TypeError, IndexError):  # a malformed share or vector spoils the round
        return None, []
    return tray.mean, tray.nodes


def is_secure(message: Message) -> bool:
    return RECORD_KEY_CONFIGS in message.content.config_records


class Masker:
    """A site's side of the protocol. Its secrets last one round, and are never stored."""

    def __init__(self) -> None:
        self._context = Context(0, 0, {}, RecordDict(), {})

    def answer(self, message: Message, summand: Callable[[Packed], list[Floats]]) -> Message:
        def fit(request: Message, _context: Context) -> Message:
            arrays = summand(cast(Packed, recorddict_to_fitins(request.content, keep_input=True).config))
            result = FitRes(Status(Code.OK, ""), ndarrays_to_parameters(arrays), 1, {})
            return Message(fitres_to_recorddict(result, keep_input=False), reply_to=request)

        return secaggplus_mod(message, self._context, fit)
