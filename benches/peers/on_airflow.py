"""Runs a chain of STEPS containers of IMAGE on BACKEND with Airflow, and prints each run's seconds.

`DAG.test` runs the tasks in this process, so no time goes in a scheduler or in starting workers.
"""

import json
import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

RUNS = 3
POLL_SECONDS = 0.1


def operator(name: str, backend: str, image: str) -> Any:
    if backend == "docker":
        from airflow.providers.docker.operators.docker import DockerOperator

        return DockerOperator(
            task_id=name,
            image=image,
            command=["true"],
            docker_url=os.environ["DOCKER_HOST"],
            mount_tmp_dir=False,
            auto_remove="success",
        )
    from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator

    return KubernetesPodOperator(
        task_id=name,
        image=image,
        cmds=["true"],
        in_cluster=False,
        config_file=os.environ["KUBECONFIG"],
        startup_check_interval_seconds=POLL_SECONDS,
        base_container_status_polling_interval=POLL_SECONDS,
    )


def chain(backend: str, image: str, steps: str) -> Any:
    from airflow.sdk import DAG

    with DAG("chain") as dag:
        tasks = [operator(f"s{index}", backend, image) for index in range(int(steps))]
        for earlier, later in pairwise(tasks):
            earlier.set_downstream(later)
    return dag


def time_run(dag: Any) -> float:
    tasks = dag.test().get_task_instances()
    if [task.state for task in tasks] != ["success"] * len(dag.tasks):
        raise RuntimeError("a task did not succeed")
    span = max(task.end_date for task in tasks) - min(task.start_date for task in tasks)
    return float(span.total_seconds())


def main() -> None:
    # Airflow reads its settings when it is imported, and runs only a DAG that it finds in a file.
    home = Path("airflow").resolve()
    os.environ |= {"AIRFLOW_HOME": str(home), "AIRFLOW__CORE__LOAD_EXAMPLES": "false"}
    (home / "dags").mkdir(parents=True)
    source = f"# An Airflow DAG\nfrom on_airflow import chain\ndag = chain(*{sys.argv[1:]!r})\n"
    (home / "dags/chain_dag.py").write_text(source)
    subprocess.run([sys.executable, "-m", "airflow", "db", "migrate"], check=True)
    sys.path.append(str(home / "dags"))
    dag = __import__("chain_dag").dag
    seconds = json.dumps([time_run(dag) for _ in range(RUNS)])
    os.write(1, f"\n{seconds}\n".encode())


if __name__ == "__main__":
    main()
