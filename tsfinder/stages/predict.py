"""Loading the request-type predictor, without Spark."""

from tsfinder.errors import UserError
from tsfinder.prefetch.popularity import load_resources
from tsfinder.prefetch.predictor import Predictor
from tsfinder.stages.workspace import Workspace
from tsfinder.tracking.registry import TypeRegistry


def predictor(workspace: Workspace, site: str | None) -> Predictor:
    registry = TypeRegistry(workspace.store)
    if not (version := registry.champion()):
        raise UserError("There is no request-type model yet. Run `tsfinder prefetch train` first.")
    model, resources = registry.load(version), load_resources(workspace.resources_file)
    sites = sorted({*model.personal, *resources})
    if site not in sites and (site is not None or len(sites) > 1):
        raise UserError(f"Say which site to predict for, among {', '.join(sites)}.")
    return Predictor(model, resources, site or sites[0])
