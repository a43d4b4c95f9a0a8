"""Runs RUNS workflows of STEPS no-op steps at once on DBOS, and prints each wave's seconds.

One Python process uses one core, so the workflows are shared among a process for each core.
"""

import json
import multiprocessing
import os
import sys
import time
import uuid
from threading import Barrier

import psycopg
from dbos import DBOS

WAVES = 3
THREADS = 16


@DBOS.step()
def nothing() -> int:
    return 1


@DBOS.workflow()
def chain(steps: int) -> int:
    return sum(nothing() for _ in range(steps))


def launch(url: str) -> None:
    config = {
        "name": "bench",
        "system_database_url": url,
        "executor_id": str(os.getpid()),
        "sys_db_pool_size": THREADS + 4,
        "max_executor_threads": THREADS,
        "log_level": "WARNING",
    }
    DBOS(config=config)
    DBOS.launch()


def work(url: str, runs: int, steps: int, barrier: Barrier) -> None:
    try:
        launch(url)
        for _ in range(WAVES):
            barrier.wait()
            handles = [DBOS.start_workflow(chain, steps) for _ in range(runs)]
            if any(handle.get_result() != steps for handle in handles):
                raise RuntimeError("a workflow left out a step")
            barrier.wait()
    except BaseException:
        barrier.abort()
        raise
    finally:
        DBOS.destroy()


def time_waves(url: str, runs: int, steps: int) -> list[float]:
    count = len(os.sched_getaffinity(0))
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(count + 1)
    shares = [len(range(index, runs, count)) for index in range(count)]
    workers = [context.Process(target=work, args=(url, n, steps, barrier)) for n in shares]
    for worker in workers:
        worker.start()
    seconds = []
    for _ in range(WAVES):
        barrier.wait()
        began = time.monotonic()
        barrier.wait()
        seconds.append(time.monotonic() - began)
    for worker in workers:
        worker.join()
    return seconds


def main() -> None:
    server, name = os.environ["DATATASK_TEST_POSTGRES"], f"dbos_{uuid.uuid4().hex}"
    url = f"postgresql://{server.split('://')[1].rsplit('/', 1)[0]}/{name}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            print(json.dumps(time_waves(url, int(sys.argv[1]), int(sys.argv[2]))))
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


if __name__ == "__main__":
    main()
