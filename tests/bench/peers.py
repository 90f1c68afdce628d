#!/usr/bin/env python3
"""Time the workloads of docs/performance.md on the peer engines, one JSON line per engine and workload."""

import argparse
import hashlib
import io
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import cast

import duckdb
import pyspark
from pyspark.sql import SparkSession

HERE = Path(__file__).resolve().parent
JARS = Path(pyspark.__file__).parent / "jars"
CORES = len(os.sched_getaffinity(0))
JVM = ["java", "-Xmx8g", "-XX:+UseParallelGC", "--add-modules=jdk.incubator.vector"] + [
    f"--add-opens=java.base/{package}=ALL-UNNAMED"
    for package in ("java.lang", "java.lang.invoke", "java.nio", "java.util", "sun.nio.ch")
]
TEXT_OF = {"wordcount": "text.txt", "tiny": "tiny.txt", "smallfiles": "small/*", "sort": "records.txt"}
CLICKS = {"usr": "string", "ts": "bigint", "url": "string", "status": "int", "sent": "bigint"}
USERS = {"usr": "string", "country": "string"}

# Each query yields the output's columns; both SQL engines share those that need no dialect.
SQL = {
    "sort": "select value from lines order by value",
    "filter": "select * from clicks where status >= 500",
    "join": "select usr, country, sent from clicks join users using (usr)",
    "sessions": """select usr, 1 + count_if(coalesce(gap, 0) > 1800), count(*) from
        (select usr, ts - lag(ts) over (partition by usr order by ts) as gap from clicks) group by usr""",
}
WORDS = "select word, count(*) from (select {} as word from lines) where word <> '' group by word"


def timed(out: Path, runs: int, job: Callable[[Path], object]) -> list[float]:
    seconds = []
    for run in range(runs):
        start = time.perf_counter()
        job(out / str(run))
        seconds.append(time.perf_counter() - start)
    return seconds


def on_jvm(main: str) -> Callable[[str, Path, Path, int], list[float]]:
    def run(workload: str, data: Path, out: Path, runs: int) -> list[float]:
        classes = out / "classes"
        subprocess.run(["javac", "-proc:none", "-cp", f"{JARS}/*", "-d", classes, HERE / f"{main}.java"], check=True)
        command = [*JVM, "-cp", f"{classes}:{JARS}/*", main, workload, str(data), str(out), str(runs)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr[-3000:])
        return [float(s) for s in re.findall(r"^seconds (\S+)", done.stdout, re.M)]

    return run


def spark_session() -> SparkSession:
    settings = {
        "spark.driver.memory": "8g",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.sql.shuffle.partitions": 2 * CORES,
        "spark.sql.files.openCostInBytes": 16_384,
    }
    return SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()


def spark_sql(workload: str, data: Path, out: Path, runs: int) -> list[float]:
    spark = spark_session()
    query = SQL.get(workload) or WORDS.format(r"explode(split(replace(value, '\t', ' '), ' '))")

    def job(target: Path) -> None:
        if workload in TEXT_OF:
            spark.read.text(str(data / TEXT_OF[workload])).createOrReplaceTempView("lines")
        else:
            for name, columns in (("clicks", CLICKS), ("users", USERS)):
                schema = ", ".join(f"{column} {kind}" for column, kind in columns.items())
                spark.read.csv(str(data / f"{name}.tsv"), schema, sep="\t").createOrReplaceTempView(name)
        spark.sql(query).selectExpr("concat_ws('\t', *)").write.text(str(target))

    return timed(out, runs, job)


def pyspark_rdd(_workload: str, data: Path, out: Path, runs: int) -> list[float]:
    context = spark_session().sparkContext

    def job(target: Path) -> None:
        pairs = context.textFile(str(data / "text-tenth.txt")).flatMap(lambda line: [(w, 1) for w in line.split()])
        pairs.reduceByKey(lambda a, b: a + b, CORES).map(lambda p: f"{p[0]}\t{p[1]}").saveAsTextFile(str(target))

    return timed(out, runs, job)


def duck(workload: str, data: Path, out: Path, runs: int) -> list[float]:
    db = duckdb.connect(config={"threads": CORES, "preserve_insertion_order": workload == "sort"})
    query = SQL.get(workload) or WORDS.format("unnest(string_split(replace(value, chr(9), ' '), ' '))")

    def view(name: str, path: str, columns: dict[str, str], separator: int) -> None:
        db.execute(
            f"create or replace view {name} as from read_csv('{data / path}', columns={columns},"
            f" delim=chr({separator}), quote='', escape='', header=false, auto_detect=false)"
        )

    def job(target: Path) -> None:
        if workload == "smallfiles":
            db.execute(
                "create or replace view lines as select replace(content, chr(10), ' ') as value"
                f" from read_text('{data}/small/*/*')"
            )
        elif workload in TEXT_OF:
            view("lines", TEXT_OF[workload], {"value": "string"}, 1)
        else:
            view("clicks", "clicks.tsv", CLICKS, 9)
            view("users", "users.tsv", USERS, 9)
        target.mkdir()
        db.execute(f"copy ({query}) to '{target}/part-0' (format csv, delimiter '\t', quote '', header false)")

    return timed(out, runs, job)


def digest(folder: Path, ordered: bool) -> str:
    """Hash the lines of the part files: as they stand if `ordered`, else in byte order."""
    parts = sorted(folder.glob("part-*"))
    command = ["cat" if ordered else "sort", *parts]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env={**os.environ, "LC_ALL": "C"}) as lines:
        return hashlib.file_digest(cast(io.BufferedReader, lines.stdout), "sha256").hexdigest()[:16]


COMMON = ["wordcount", "sort", "filter", "sessions", "tiny"]
ENGINES = {
    "hadoop": (on_jvm("HadoopJobs"), COMMON),
    "spark-rdd": (on_jvm("SparkJobs"), [*COMMON, "join"]),
    "spark-sql": (spark_sql, [*COMMON, "join", "smallfiles"]),
    "pyspark": (pyspark_rdd, ["python"]),
    "duckdb": (duck, [*COMMON, "join", "smallfiles"]),
}
ON_JVM = ("spark-sql", "spark-rdd", "hadoop")


@dataclass
class Result:
    engine: str
    workload: str
    seconds: float
    digest: str


@cache
def measured(engines: tuple[str, ...], workload: str, data: Path) -> list[Result]:
    """Once for all the parts that ask, and in a process that ends, so that no JVM stays beside what is timed next."""
    command = [sys.executable, __file__, str(data), "--workloads", workload, "--engines", *engines]
    lines = subprocess.check_output(command).splitlines()
    os.sync()
    return [Result(**json.loads(line)) for line in lines]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder written by make_data.py")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--workloads", nargs="+")
    parser.add_argument("--runs", type=int, default=3, help="timed runs, after one warm-up")
    args = parser.parse_args()
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    for engine in args.engines:
        run, workloads = ENGINES[engine]
        for workload in workloads:
            if args.workloads and workload not in args.workloads:
                continue
            runs = 1 + args.runs * (10 if workload == "tiny" else 1)
            with tempfile.TemporaryDirectory() as scratch:
                seconds = run(workload, args.data.resolve(), Path(scratch), runs)
                output = digest(Path(scratch) / "0", ordered=workload == "sort")
            median = round(statistics.median(seconds[1:]), 4)
            print(json.dumps(asdict(Result(engine, workload, median, output))), flush=True)


if __name__ == "__main__":
    main()
