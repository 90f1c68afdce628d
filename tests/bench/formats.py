"""Time a filter and an aggregation over each format, and have DuckDB read back what Wasmill writes."""

import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import duckdb

import inputs
import peers
from ours import RUNS, Rows, Wasmill, verdict

COLUMNS = {"user": "string", "ts": "bigint", "url": "string", "status": "int", "bytes": "bigint"}
# Each file, and the format that it is read as. Every engine writes its result in that format, uncompressed if text.
FILES = {"clicks.csv": "csv", "clicks.jsonl": "jsonl", "clicks.csv.gz": "csv", "clicks.parquet": "parquet"}
# Each query's example, its SQL, and the columns that it reads and writes.
QUERIES = {
    "filter": ("errors", "select * from clicks where status >= 500", list(COLUMNS)),
    "aggregation": ("traffic", "select clicks.user, sum(bytes) as bytes from clicks group by 1", ["user", "bytes"]),
}
# Spark takes several runs to reach its best on Parquet, and they are short.
PEER_RUNS = {False: 3, True: 9}
# A column of each type that Wasmill writes, with values that are easy to get wrong.
AWKWARD = {
    "text": ("string", "varchar", """['a,b', 'say "hi"', 'two' || chr(10) || 'lines', ' é🦀 ', '\\', chr(9), null]"""),
    "flag": ("bool", "boolean", "[true, false, null]"),
    "small": ("int32", "int", "[-2147483648, 2147483647, 0, null]"),
    "large": ("int64", "bigint", "[-9223372036854775808, 9223372036854775807, i, null]"),
    "unsigned": ("uint64", "ubigint", "[18446744073709551615, i]"),
    "single": ("float32", "float", "[0.1, 3.4e38, i / 7, null]"),
    "ratio": ("float64", "double", "[1e-300, i / 3, 'inf'::double, 'nan'::double, null]"),
    "day": ("date", "date", "[date '0001-01-01', date '9999-12-31', date '1969-12-31' + i::int, null]"),
    "at": ("timestamp", "timestamp", "[timestamp '1969-12-31 23:59:59.999999', make_timestamp(i * 86400123457)]"),
    "instant": ("timestamptz", "timestamptz", "[timestamptz '2030-01-31 12:00:00+05:30', null]"),
    "money": ("decimal(20,3)", "decimal(20,3)", "[-0.001, 99999999999999999.999, i, null]"),
    "counts": ("int64[]", "bigint[]", "[[1, null, i], [], null]"),
}


def tables() -> Path:
    """The clicks in each format, as DuckDB writes them by default."""

    def make(folder: Path) -> None:
        clicks = f"read_csv('{inputs.usual()}/clicks.tsv', columns={COLUMNS}, delim=chr(9), header=false)"
        for name in FILES:
            duckdb.execute(f"copy (from {clicks}) to '{folder / name}'")

    return inputs.cached("tables", make)


def scan(files: str, kind: str, columns: dict[str, str]) -> str:
    return {
        "csv": f"read_csv('{files}', columns={columns}, header=true, auto_detect=false, quote='\"', escape='\"')",
        "jsonl": f"read_json('{files}', columns={columns}, format='newline_delimited')",
        "parquet": f"read_parquet('{files}')",
    }[kind]


def checksum(folder: Path, kind: str, names: list[str]) -> str:
    values = ", ".join(f'"{name}"::varchar' for name in names)
    rows = scan(f"{folder}/part-*", kind, {name: COLUMNS[name] for name in names})
    return str(duckdb.execute(f"select count(*), sum(hash({values})) from {rows}").fetchone())


def on_spark(file: Path, query: str) -> Callable[[Path], object]:
    spark, kind = peers.spark_session(), FILES[file.name].removesuffix("l")
    schema = ", ".join(f"`{name}` {type_}" for name, type_ in COLUMNS.items())

    def job(target: Path) -> None:
        spark.read.load(str(file), kind, schema, header=True).createOrReplaceTempView("clicks")
        spark.sql(query).write.save(str(target), kind, header=True)

    return job


def on_duckdb(file: Path, query: str) -> Callable[[Path], object]:
    db, kind = duckdb.connect(config={"threads": peers.CORES, "preserve_insertion_order": False}), FILES[file.name]
    db.execute(f"create view clicks as from {scan(str(file), kind, COLUMNS)}")

    def job(target: Path) -> None:
        target.mkdir()
        db.execute(f"copy (select * replace (bytes::bigint as bytes) from ({query})) to '{target}/part-0.{kind}'")

    return job


def theirs(engine: str, file: Path, query: str, out: Path) -> tuple[float, str]:
    """In a process that ends, so that no JVM stays beside what is timed next."""
    command = [sys.executable, __file__, engine, str(file), query, str(out)]
    done = subprocess.run(command, env={**os.environ, "SPARK_LOCAL_IP": "127.0.0.1"}, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr[-3000:])
    os.sync()
    return float(done.stdout), checksum(out / "0", FILES[file.name], QUERIES[query][2])


def speed(wasmill: Wasmill) -> Rows:
    yield ["File", "Query", "Wasmill", "Spark SQL", "Against Spark", "DuckDB", "Output"], True
    for name, kind in FILES.items():
        file = tables() / name
        for query, (example, _, names) in QUERIES.items():
            schema = ",".join(f"{name}:{COLUMNS[name]}" for name in names)
            *command, output = wasmill.command(example, [file])
            flags = ["--format", kind, "--output-format", kind, "--columns", ",".join(names), "--schema", schema]
            row = [f"`{name}`, {file.stat().st_size / 1e6:.0f} MB", query]
            if wasmill.alone:
                yield [*row, f"{wasmill.seconds([*command, *flags, output], RUNS):.3f} s", "", "", "", ""], True
                continue
            spark, duck = (theirs(it, file, query, Path(f"{it}-{name}-{query}")) for it in ("spark", "duckdb"))
            seconds = wasmill.seconds([*command, *flags, output], RUNS)
            same, ratio = spark[1] == duck[1] == checksum(wasmill.output, kind, names), spark[0] / seconds
            times = [f"{seconds:.3f} s", f"{spark[0]:.3f} s", f"{ratio:.1f}×", f"{duck[0]:.3f} s"]
            yield [*row, *times, verdict(same)], same and ratio >= 2


def read_back(wasmill: Wasmill) -> Rows:
    """DuckDB writes a table, Wasmill converts it, and DuckDB compares what it reads with what it wrote."""
    cycles = (f'({values})[1 + i % len({values})]::{kind} as "{name}"' for name, (_, kind, values) in AWKWARD.items())
    duckdb.execute(f"copy (select {', '.join(cycles)} from range(100000) t(i)) to 'awkward.parquet'")
    duckdb.execute("create view theirs as from 'awkward.parquet'")
    schema = ",".join(f"{name}:{ours}" for name, (ours, _, _) in AWKWARD.items())
    yield ["Written as", "Rows", "Rows that differ"], True
    for kind in ("csv", "jsonl", "parquet"):
        for compression in ([], ["--compress", "gzip"], ["--compress", "zstd"]):
            *command, output = wasmill.command("convert", [Path("awkward.parquet")])
            flags = ["--format", "parquet", "--output-format", kind, "--schema", schema, *compression, "--overwrite"]
            subprocess.check_output([*command, *flags, output, wasmill.output])
            ours = scan(f"{wasmill.output}/part-*", kind, {name: it[1] for name, it in AWKWARD.items()})
            duckdb.execute(f"create or replace view ours as from {ours}")
            either = "(from ours except all from theirs) union all (from theirs except all from ours)"
            ((rows, wrong),) = duckdb.execute(
                f"select (select count(*) from ours), count(*) from ({either})"
            ).fetchall()
            yield [", ".join([kind, *compression[1:]]), f"{rows:,}", f"{wrong:,}"], rows > 0 and wrong == 0


if __name__ == "__main__":
    engine, path, asked, folder = sys.argv[1:]
    Path(folder).mkdir()
    run = {"spark": on_spark, "duckdb": on_duckdb}[engine](Path(path), QUERIES[asked][1])
    print(
        statistics.median(peers.timed(Path(folder).resolve(), 1 + PEER_RUNS[Path(path).suffix == ".parquet"], run)[1:])
    )
