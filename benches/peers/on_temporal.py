"""Runs RUNS workflows of STEPS no-op activities at once on Temporal, and prints the seconds.

KIND is `remote`, or `local` for local activities, which are not stored one by one.
"""

import asyncio
import json
import sys
import time
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.testing import WorkflowEnvironment
from temporalio.worker import PollerBehaviorAutoscaling, UnsandboxedWorkflowRunner, Worker

PATIENCE = timedelta(minutes=10)
QUEUE = "bench"
# The server refuses requests beyond its rates, which are meant for a shared cluster.
SETTINGS = [
    "frontend.rps=100000",
    "frontend.namespaceRPS=100000",
    "history.rps=100000",
    "matching.rps=100000",
    "system.enableActivityEagerExecution=true",
    "system.enableEagerWorkflowStart=true",
]


@activity.defn
async def nothing() -> int:
    return 1


@workflow.defn
class Chain:
    @workflow.run
    async def run(self, steps: int, is_local: bool) -> int:
        execute = workflow.execute_local_activity if is_local else workflow.execute_activity
        return sum([await execute(nothing, start_to_close_timeout=PATIENCE) for _ in range(steps)])


async def time_wave(runs: int, steps: int, is_local: bool) -> float:
    server = await WorkflowEnvironment.start_local(
        dev_server_existing_path=f"{sys.prefix}/server/bin/temporal",
        dev_server_database_filename="temporal.db",
        dev_server_log_level="never",
        dev_server_extra_args=[
            "--sqlite-pragma=journal_mode=WAL",
            *(f"--dynamic-config-value={setting}" for setting in SETTINGS),
        ],
    )
    worker = Worker(
        server.client,
        task_queue=QUEUE,
        workflows=[Chain],
        activities=[nothing],
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_cached_workflows=2 * runs,
        max_concurrent_activities=runs,
        workflow_task_poller_behavior=PollerBehaviorAutoscaling(),
        activity_task_poller_behavior=PollerBehaviorAutoscaling(),
    )
    async with server, worker:
        began = time.monotonic()
        handles = [
            await server.client.start_workflow(
                Chain.run,
                args=[steps, is_local],
                id=f"run-{number}",
                task_queue=QUEUE,
                task_timeout=timedelta(minutes=2),
                request_eager_start=True,
            )
            for number in range(runs)
        ]
        if [await handle.result() for handle in handles] != [steps] * runs:
            raise RuntimeError("a workflow left out a step")
        return time.monotonic() - began


if __name__ == "__main__":
    wave = time_wave(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "local")
    print(json.dumps([asyncio.run(wave)]))
