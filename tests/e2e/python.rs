//! Python's scripts: what they see, how they fail, and what goes with them.

use std::io::{Cursor, Write};
use std::process::Command;

use crate::site::{Site, assert_mentions, lines};

const SDK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../guest-sdk/python");

/// With `job.py`, whose map-only map has this body.
fn mapping(body: &str) -> Site {
    let site = Site::with_input("a\nb\n");
    let body = body.replace('\n', "\n    ");
    site.write("job.py", format!("from wasmill import *\ndef map(line):\n    {body}\njob = Job(map, reducers=0)\n"));
    site
}

pub fn zip_of(files: &[(&str, &str)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(content.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// Writes a wheel of one file, and a `requirements.txt` that names it.
fn require(site: &Site, tag: &str, file: (&str, &str)) {
    let (wheel, about) =
        (format!("shout-1.0-{tag}.whl"), format!("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"));
    let files = [
        file,
        ("shout-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: shout\nVersion: 1.0\n"),
        ("shout-1.0.dist-info/WHEEL", &about),
        ("shout-1.0.dist-info/RECORD", ""),
    ];
    site.write(&wheel, zip_of(&files));
    site.write("requirements.txt", format!("--no-index\n./{wheel}\n"));
}

#[test]
fn the_standard_library_is_there_with_its_time_zones() {
    let site = mapping(
        "import datetime, decimal, email.utils, gzip, hashlib, logging, sqlite3, statistics, zoneinfo
import xml.etree.ElementTree as xml
if line == 'b': return
noon = datetime.datetime.strptime('01/Jul/2026:12:00 +0000', '%d/%b/%Y:%H:%M %z')
emit(email.utils.format_datetime(noon.astimezone(zoneinfo.ZoneInfo('America/St_Johns'))))
emit(str(decimal.Decimal(1) / 8), 'Asia/Tokyo' in zoneinfo.available_timezones())
emit(hashlib.sha256(gzip.decompress(gzip.compress(b'abc'))).hexdigest()[:8], statistics.median([1, 5, 2]))
emit(sqlite3.connect(':memory:').execute('select 6 * 7').fetchone()[0], xml.fromstring('<a b=\"c\"/>').get('b'))
emit('é€'.encode('cp1252').hex(), '語'.encode('shift_jis').hex())
logging.warning('so far')",
    );
    let log = String::from_utf8(site.succeed("job.py").stderr).unwrap();
    assert_eq!(site.text(), "Wed, 01 Jul 2026 09:30:00 -0230\n0.125\ttrue\nba7816bf\t2\n42\tc\ne980\t8cea\n");
    assert_mentions(&log, &["WARNING:root:so far\n"]);
}

#[test]
fn a_script_sees_nothing_of_the_host_or_of_the_build() {
    let site = mapping(
        "import os, socket, sys, time
if line == 'b': return
time.sleep(86400)
emit(int(time.time()), (sys.argv, dict(os.environ), os.listdir('.')))
emit(os.stat('job.py').st_mtime, os.stat('z').st_ino < 10)
emit('hash seed', sys.flags.hash_randomization)
for attempt in lambda: open('new', 'w'), lambda: os.remove('z'), lambda: open('../../etc/passwd'), socket.socket:
    try: attempt()
    except OSError: emit('refused')",
    );
    ["z", "m"].iter().for_each(|name| site.write(name, ""));
    let seen = site.run("job.py --file z --file m --param a=b --time 2020-01-01T00:00:00Z");
    let wanted = "1577923200\tjob.py\t{\"WASMILL_PARTS\":\"0\",\"a\":\"b\"}\tjob.py,m,z\n0.0\ttrue\nhash seed\t0\n";
    assert_eq!(seen, format!("{wanted}{}", "refused\n".repeat(4)));
}

#[test]
fn random_numbers_follow_the_seed() {
    let site = mapping("import random, uuid\nemit(random.random(), str(uuid.uuid4()))");
    let [first, again, other] = ["", "", "--seed 1"].map(|flag| site.run(&format!("job.py {flag}")));
    assert_eq!(first, again);
    assert!(first.split_whitespace().all(|number| !other.contains(number)), "{first}{other}");
}

#[test]
fn a_failure_shows_the_users_own_lines() {
    let site = mapping("import parsing\nemit(parsing.number(line))");
    site.write(
        "parsing.py",
        "def number(text):\n    try:\n        return {'a': 1}[text]\n    except KeyError:\n        return int(text)\n",
    );
    let frames = "File \"parsing.py\", line 5, in number: return int(text)\n          File \"job.py\", line 4, in map: emit(parsing.number(line))\n";
    let error = "in, line 2: the map function failed: ValueError: invalid literal for int() with base 10: 'b'\n";
    assert_mentions(&site.fail("job.py"), &[error, frames, "after KeyError: 'b'"]);
}

#[test]
fn mistakes_are_named() {
    for (body, words) in [
        ("emit({line})", "TypeError: set cannot be emitted"),
        ("emit(2 ** 64)", "OverflowError: an int of more than 64 bits"),
        ("emit({1: 2})", "the keys of an emitted dict are str"),
        ("emit(Sorted(1))", "Sorted is a whole value"),
        ("emit('\\ud800')", "UnicodeEncodeError"),
        ("it = []; it.append(it); emit(it)", "nested more than 128 deep"),
        ("return line, 1", "yields its records or returns a list of them, and not tuple"),
        ("yield 1, 2, 3", "a record is (key, value), and not 3 items"),
        ("map(line)", "RecursionError"),
        ("import json; json.loads('[' * 10 ** 6)", "overflowed its stack"),
        ("raise ValueError('\\ud83d')", "ValueError: \\ud83d"),
        ("import numpy", "it did not come with the job"),
        ("import ssl", "needs what the sandbox does not have"),
        ("open('names.txt')", "given with --file"),
        ("print line", "this is Python 2"),
        ("emit(line))", "File \"job.py\", line 3: emit(line))"),
    ] {
        assert_mentions(&mapping(body).fail("job.py"), &[words]);
    }
    let site = Site::with_input("a\nb\n");
    for (script, words) in [
        ("import wasmill", "has no `job = wasmill.Job(…)`"),
        ("def map(line): pass", "does not import wasmill"),
        (
            "from wasmill import *; job = Job(lambda line: emit(('k', 10 if line == 'a' else 2.5)))",
            "line 2: the map function failed: TypeError: keys mix int and float",
        ),
        (
            "from wasmill import *; job = Job(lambda line: emit('k', Sorted(Reverse(10 if line == 'a' else 2.5))))",
            "keys mix int and float",
        ),
        ("import wasmill; job = wasmill.Job(print, combiner='mean')", "combiner is one of 'sum'"),
        (
            "from wasmill import *; kept = []; job = Job(emit, lambda _, values: list(kept[0]) if kept else kept.append(values))",
            "a key's values are gone",
        ),
    ] {
        site.write("job.py", script);
        assert_mentions(&site.fail("job.py --reducers 1"), &[words]);
    }
}

#[test]
fn a_date_on_every_line_is_within_the_default_fuel() {
    let site = mapping(
        "import datetime as it\nemit(it.datetime.strptime(line, '%Y-%m-%d').strftime('%A'), it.datetime.strptime(line, '%Y-%d-%m').month)",
    );
    site.write("in", "2020-01-05\n".repeat(40_000));
    assert!(site.summary("job.py")["fuel"].as_u64() > Some(2_000_000_000 + 10_000 * 440_000));
}

#[test]
fn a_limit_names_the_line_in_hand() {
    assert_mentions(&mapping("while line == 'b': pass").fail("job.py --fuel 300M"), &["in, line 2", "raise --fuel"]);
    let hoarder = mapping("if line == 'b': emit(len(bytearray(600 << 20)))");
    assert_mentions(&hoarder.fail("job.py"), &["in, line 2", "raise --memory"]);
}

#[test]
fn a_stream_script_loses_no_byte_however_it_reads_and_writes() {
    let input = [lines(20_000, |number| format!("é {number}")).as_bytes(), b"\xff\xfe\t\xed\xb2\x80\n"].concat();
    let site = Site::with_input(&input);
    for script in [
        "for line in sys.stdin: print(line, end='')",
        "sys.stdout.buffer.write(sys.stdin.buffer.read()); sys.exit()",
        "out = open(sys.stdout.fileno(), 'w', encoding='latin-1'); out.writelines(open(0, encoding='latin-1'))",
        "sys.stdout = io.TextIOWrapper(sys.stdout.detach(), errors='surrogateescape'); sys.stdout.write(sys.stdin.read())",
        "atexit.register(sys.stdout.writelines, list(fileinput.input()))",
        "class Last:\n  def __del__(self): sys.stdout.write(text)\ntext, last = sys.stdin.read(), Last()",
        "while piece := os.read(0, 999): os.write(1, piece)",
    ] {
        site.write("map.py", format!("import atexit, fileinput, io, os, sys\n{script}"));
        site.run("--mapper map.py --reducers 0");
        assert!(site.bytes() == input, "{script}");
    }
    site.write("map.py", "raise SystemExit(3)");
    assert_mentions(&site.fail("--mapper map.py --overwrite"), &["status 3"]);
}

#[test]
fn modules_and_packages_go_with_their_script() {
    let site = mapping(
        "import calendar, shout\nfrom tools.text import mark\nemit(shout.loudly(line), (mark(), calendar.OURS))",
    );
    site.write("calendar.py", "OURS = True");
    site.write("tools/__init__.py", "");
    site.write(
        "tools/text.py",
        "import importlib.resources as it\ndef mark(): return it.read_text('tools', 'mark.txt')",
    );
    site.write("tools/mark.txt", "!");
    ["secret.py", "pip.py", "runpy.py"].iter().for_each(|name| site.write(name, "raise SystemExit('it ran')"));
    require(&site, "py3-none-any", ("shout.py", "loudly = str.upper"));
    assert_eq!(site.run("job.py"), "A\t!\ttrue\nB\t!\ttrue\n");

    let mut bundle = Command::new(crate::site::PROGRAM);
    bundle.args(["bundle", "job.py", "--json"]).current_dir(site.path("")).env("WASMILL_CACHE", crate::site::CACHE);
    let packed = String::from_utf8(bundle.output().unwrap().stdout).unwrap();
    assert!(packed.contains("tools/mark.txt") && !packed.contains("secret"), "{packed}");
    assert_eq!(site.run("job.zip"), "A\t!\ttrue\nB\t!\ttrue\n");
}

#[test]
fn a_bundled_script_finds_its_side_files_beside_itself() {
    let site = mapping("import os\nemit(open(os.path.join(os.path.dirname(os.path.abspath(__file__)), 'in')).read(1))");
    site.write("job.py", format!("\u{feff}import helper\n{}", site.read("job.py")));
    site.write("helper.py", "");
    assert_eq!(site.run("job.py --file in"), "a\na\n");
}

#[test]
fn requirements_are_read_for_the_sandbox_and_nothing_is_built() {
    let site = mapping("import shout\nemit(shout.loudly(line))");
    require(&site, "py3-none-any", ("shout.py", "loudly = str.upper"));
    let markers = " ; python_version >= '3.14' and sys_platform == 'wasi'\nabsent ; sys_platform == 'linux'";
    site.write("requirements.txt", site.read("requirements.txt").trim().to_owned() + markers);
    assert_eq!(site.run("job.py"), "A\nB\n");

    site.write("own/setup.py", "open('../ran', 'w')");
    for line in ["./own", "-e ./own"] {
        site.write("requirements.txt", format!("--no-index\n{line}"));
        assert_mentions(&site.fail("job.py --overwrite"), &["own is not a wheel"]);
    }
}

#[test]
fn a_dict_is_emitted_in_its_own_order() {
    let site = mapping("import collections\nit = collections.OrderedDict(a=1, b=line)\nit.move_to_end('a')\nemit(it)");
    assert_eq!(site.run("job.py"), "{\"b\":\"a\",\"a\":1}\n{\"b\":\"b\",\"a\":1}\n");
}

#[test]
fn open_folders_count_as_memory() {
    let names = Vec::from_iter((0..2000).map(|number| format!("{number:0200}")));
    let site = mapping(
        "import os\nlistings = [(it := os.scandir('many'), next(it), param('close') and it.close()) for _ in range(100)]",
    );
    site.write("many.zip", zip_of(&Vec::from_iter(names.iter().map(|name| (&**name, "")))));
    assert_mentions(&site.fail("job.py --archive many.zip --memory 64MiB"), &["raise --memory"]);
    site.write("in", "a");
    site.succeed("job.py --archive many.zip --memory 64MiB --param close=yes");
}

#[test]
fn native_code_is_refused_by_name() {
    let site = mapping("emit(line)");
    for (tag, file) in [("cp314-cp314-manylinux2014_x86_64", "shout.py"), ("py3-none-any", "shout/fast.so")] {
        require(&site, tag, (file, ""));
        assert_mentions(&site.fail("job.py"), &["shout", "needs native code"]);
    }
    site.write("own.zip", zip_of(&[("__main__.py", &site.read("job.py")), ("numpy/_core.so", "")]));
    assert_mentions(&site.fail("own.zip"), &["numpy needs native code"]);
    site.write("own.zip", zip_of(&[("other.py", "")]));
    assert_mentions(&site.fail("own.zip"), &["neither __main__.py nor own.py"]);
}

#[test]
fn a_unit_test_gives_what_a_run_does() {
    let site = Site::with_input(lines(400, |seed| seed.to_string()));
    site.write("job.py", include_str!("python/random_records.py"));
    for binary in ["", "yes"] {
        let program = "import sys, job, wasmill.testing as it\n\
                       for line, _ in it.run(job.job, open('in').read()).records: print(line.decode() if job.job.binary else line)";
        let mut python = Command::new("python3");
        python.args(["-B", "-c", program]).current_dir(site.path("")).env("PYTHONPATH", SDK).env("binary", binary);
        let tested = python.output().unwrap();
        assert!(tested.status.success(), "{}", String::from_utf8_lossy(&tested.stderr));
        let ran = site.run(&format!("job.py --reducers 1 --param binary={binary}"));
        assert!(ran.lines().count() > 500);
        assert_eq!(Vec::from_iter(ran.lines()), Vec::from_iter(str::from_utf8(&tested.stdout).unwrap().lines()));
    }
}
