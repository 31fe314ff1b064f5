"""How a gradient over a chunked batch speeds up with a second Dask worker."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import cycle
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np

from ..case import Array, Case
from ..contenders import Call, Lamina
from ..programs import BY_NAME, LAMINA, Program
from ..programs.repeated import DISTINCT, Repeated
from ..session import Session, Table
from ..targets import Target

NAMES = "gp n=8", "gp n=16", "mixture d=8 k=8"  # those whose trained operands are all shared
# A batch is that of `models`. Dask takes milliseconds over each task, so it wants long ones.
CHUNKS, BATCHES_IN_A_CHUNK = 8, 16


class Workers(Lamina):
    """Some of a cluster's workers. A spelling takes `lamina.dask`, and gives lazy results."""

    def __init__(self, lamina: Lamina, client: Any, count: int, name: str) -> None:
        super().__init__(lamina.device, lamina.settings, name)
        self.client, self.workers = client, list(client.nthreads())[:count]
        client.run(self.module.configure, **self.settings)

    def place(self, array: Array) -> Any:
        """A shared operand is short, and stays here. The chunks are dealt out in turn."""
        if len(array) < DISTINCT:
            return array
        da, pieces = import_module("dask.array"), []
        for chunk, worker in zip(np.split(array, CHUNKS), cycle(self.workers)):
            held = self.client.scatter(chunk, workers=[worker], hash=False)
            pieces.append(da.from_delayed(held, chunk.shape, chunk.dtype))
        whole = self.client.persist(da.concatenate(pieces), workers=self.workers)
        with self.client.as_current():
            import_module("distributed").wait(whole)
        return whole

    def bind(self, spelling: Any, operands: list[Any]) -> Call:
        lazily = partial(spelling, import_module("lamina.dask"), *operands)
        compute = import_module("dask").compute
        return lambda: compute(*lazily(), scheduler=self.client, workers=self.workers)


@contextmanager
def cluster(workers: int) -> Iterator[Any]:
    """The client of single-threaded processes, which listen on the loopback interface alone."""
    distributed = import_module("distributed")
    with (
        patch.dict(os.environ),  # where Dask leaves its workers' settings
        TemporaryDirectory() as folder,
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=folder,
        ) as started,
        distributed.Client(started, set_as_default=False) as client,
    ):
        yield client


def rows_of_a_chunk(program: Program) -> int:
    return BATCHES_IN_A_CHUNK * program.cpu_batch


def case(program: Program, dtype: str) -> Case:
    data = Repeated(program, CHUNKS * rows_of_a_chunk(program), dtype)
    lm = LAMINA.xp
    differentiated = lm.compile(
        lm.value_and_grad(program.loss(LAMINA), program.argnums), check=False
    )

    def spelling(lamina_dask: Any, *operands: Any) -> Any:
        value, gradients = lamina_dask.sum_chunks(differentiated, *operands)
        return value, *gradients

    return Case(data.operands, {"lamina": [spelling]}, data.check_gradients)


def run(session: Session) -> None:
    cases = {f"{name} grad": partial(case, BY_NAME[name]) for name in NAMES}
    if not session.select(cases):
        return
    if session.threads < 2 or not find_spec("distributed"):
        session.report.paragraph("Skipped the workers, which need two cores and dask[distributed].")
        return
    rows = "; ".join(f"{name}, {rows_of_a_chunk(BY_NAME[name]):,}" for name in NAMES)
    with cluster(2) as client:
        one = Workers(session.lamina, client, 1, "One worker")
        two = Workers(session.lamina, client, 2, "Two workers")
        table = Table(
            "Dask workers with a thread each",
            f"`sum_chunks` of a value and its gradient, over {CHUNKS} chunks that the workers hold "
            "already: from building the graph to having the result. The scheduler shares their "
            f"cores. Rows of a chunk: {rows}.",
            cases,
            peers=(one.key,),
            targets=[Target(1.6, against=(one.name,), ours=two.name)],
        )
        session.run_between(two, [one], table)
