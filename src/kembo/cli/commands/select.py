"""`kembo select`: the best of a few settings, with a guarantee, by fresh runs of the simulator."""

from pathlib import Path

from kembo.cli.as_json import say_json
from kembo.cli.commands.run import dask_executor, interrupted_by_signals, running, simulator_job
from kembo.cli.identity import identify
from kembo.cli.settings import read_plans
from kembo.cli.study_file import StudyFile
from kembo.cli.terminal import say
from kembo.errors import InputError
from kembo.runs.watch import Watch
from kembo.study.retyped import as_tried
from kembo.study.study import Study, select_job, snapshot


def select(
    path: Path,
    *,
    tolerance: float,
    among: Path | None,
    level: float,
    budget: int | None,
    workers: int,
    dask: str | None,
    as_json: bool,
    same_simulator: bool,
) -> None:
    file = StudyFile(path)
    if len(file.objectives) > 1:
        raise InputError("select needs one objective; make the others limits")

    def entrants(study: Study) -> list[dict[str, object]] | None:
        with snapshot(study) as now:
            if not (among or now.counts["done"]):
                raise InputError(f"{path.name} has no results to choose finalists from yet; give them with --among")
            plans = read_plans(among, now.space, {})[1] if among else []
            return [as_tried(now.space, now.history, plan.params) for plan in plans] or None

    job = simulator_job(file)
    with interrupted_by_signals(), dask_executor(dask) as cluster:
        study, settings = file.begin(entrants)
        with running(file, study, job, cluster, workers) as executor:
            fingerprint = identify(file.contents.simulator, path)
            watch = Watch(job, fingerprint, vouched=same_simulator, executor=executor, workers=workers)
            found = select_job(study, watch, tolerance=tolerance, among=settings, level=level, budget=budget)
    if as_json:
        say_json(found)
    else:
        say(str(found))
