//! Takes a job's flags about formats, and refuses those that cannot all be meant.

use wasmill_job::{Job, ModuleKind, Part};
use wasmill_model::InputFile;
use wasmill_model::format::{Compression, Format, HadoopOutput, Mark, OutputFormat, Reading, Writing, extension};

use crate::Error;

pub fn reading(job: &Job) -> Result<Reading, Error> {
    let Job { encoding, record_length, separator, quote, .. } = *job;
    let names = |names: &[String]| Vec::from_iter(names.iter().map(|name| name.trim().to_owned()));
    let reading = Reading {
        formats: job.format.clone(),
        encoding,
        delimiter: job.delimiter.clone(),
        record_length,
        columns: names(&job.columns),
        separator,
        quote,
        header: names(&job.header),
        skip_lines: job.skip_lines,
    };
    let any = |test: fn(Format) -> bool| {
        test(Format::Lines) && job.format.is_empty() || job.format.iter().any(|&it| test(it))
    };
    let (has_csv, has_fixed) = (any(|it| matches!(it, Format::Csv | Format::Tsv)), any(|it| it == Format::Fixed));
    let is_sound =
        |names: &[String]| (0..names.len()).all(|at| !names[at].is_empty() && !names[..at].contains(&names[at]));
    refuse([
        (
            job.format.len() > 1 && job.format.len() != job.input.len(),
            "give one --format for all the inputs, or one for each",
        ),
        (
            job.delimiter.is_some() && has_csv && !any(|it| it == Format::Lines),
            "--delimiter ends records; CSV's fields have a --separator",
        ),
        (job.delimiter.is_some() && !any(|it| it == Format::Lines), "--delimiter is for --format lines"),
        (record_length.is_some() != has_fixed, "--format fixed and --record-length go together"),
        (record_length.is_some_and(|len| len.get() > 128 << 20), "--record-length can be at most 128 MiB"),
        (encoding.is_some() && !any(|it| !it.is_binary()), "--encoding is for formats that are text"),
        (!job.columns.is_empty() && !any(Format::has_fields), "--columns needs a --format whose records have fields"),
        (
            (separator.is_some() || quote.is_some() || !job.header.is_empty() || job.skip_lines.is_some()) && !has_csv,
            "--separator, --quote, --header and --skip-lines are for --format csv and tsv",
        ),
        (
            separator.is_some_and(|it| it.0.is_none() || it == quote.unwrap_or(Mark(Some(b'"'))))
                || quote.is_some_and(|it| matches!(it.0, Some(b',' | b'\t'))),
            "the separator must be a character, and not the same as the quote",
        ),
        (job.columns.len().max(job.header.len()) > MAX_NAMES, "--columns and --header can name at most 10,000 columns"),
    ])?;
    refuse([(
        !is_sound(&reading.columns) || !is_sound(&reading.header),
        "each name in --columns or --header must be there once, and not be empty",
    )])?;
    Ok(reading)
}

/// Wider than any table, and few enough to be compared with one another.
const MAX_NAMES: usize = 10_000;

pub fn writing(job: &Job, hadoop: Option<HadoopOutput>) -> Result<Writing, Error> {
    let (format, compression, schema) = (job.output_format.unwrap_or_default(), job.compress, job.schema.clone());
    let partition_by = Vec::from_iter(job.partition_by.iter().map(|name| name.trim().to_owned()));
    let columns = schema.as_ref().map_or(&[][..], |schema| &schema.0);
    let is_column = |name: &String| columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
    let is_key = |name: &String| !name.is_empty() && !name.contains('=') && Part::check_output_name(name).is_ok();
    let has_columns = !format.has_pairs() || !partition_by.is_empty();
    refuse([
        (
            format == OutputFormat::Parquet
                && (columns.is_empty() || columns.iter().any(|column| column.kind.is_none())),
            "--output-format parquet needs a --schema with a type for each column, such as user:string,clicks:int64",
        ),
        (
            schema.is_some() && !has_columns,
            "--schema needs --output-format csv, tsv, jsonl or parquet, or --partition-by",
        ),
        (columns.len() > MAX_NAMES, "--schema can name at most 10,000 columns"),
        (
            format == OutputFormat::Records && compression.is_some_and(|it| it != Compression::Zstd),
            "records are always compressed with zstd",
        ),
        (
            format == OutputFormat::Parquet && matches!(compression, Some(Compression::Bzip2 | Compression::Deflate)),
            "Parquet can be compressed with snappy, gzip or zstd",
        ),
        (
            compression == Some(Compression::Deflate) && !partition_by.is_empty(),
            "deflate needs too much memory for each file to go with --partition-by; use gzip",
        ),
        (
            hadoop.is_some() && !matches!(format, OutputFormat::Lines | OutputFormat::Sequencefile),
            "a Hadoop Streaming job writes lines or SequenceFiles",
        ),
        (partition_by.len() > Part::MAX_PARTITION_KEYS, "--partition-by can name at most 8 columns"),
        (
            !partition_by.iter().all(is_key),
            "a column of --partition-by may have letters, digits and `-_.`, and not start with `.` or `_`",
        ),
        (schema.is_some() && !partition_by.iter().all(is_column), "--partition-by names a column that --schema lacks"),
        (schema.is_some() && partition_by.len() >= columns.len(), "--partition-by must leave a column for the files"),
    ])?;
    Ok(Writing { format, compression, schema, partition_by, from_lines: false, hadoop })
}

/// Read as text, a binary file would give nonsense and no error.
pub fn check_file(reading: &Reading, input: &InputFile) -> Result<(), Error> {
    let (format, mut ending) = (reading.format(input), extension(&input.path));
    if reading.codec(input).is_some() {
        ending = extension(&input.path[..input.path.len() - ending.len() - 1]);
    }
    let (name, needs) = match ending.as_str() {
        _ if matches!(format, Format::Whole | Format::Fixed) => return Ok(()),
        "parquet" | "parq" => ("a Parquet", Some(Format::Parquet)),
        "seq" | "sequencefile" => ("a SequenceFile", Some(Format::Sequencefile)),
        "records" => ("a Records", Some(Format::Records)),
        "avro" => ("an Avro", None),
        "orc" => ("an ORC", None),
        "lzo" | "lzo_deflate" => ("an LZO", None),
        "lz4" => ("an LZ4", None),
        "br" => ("a Brotli", None),
        "lzma" => ("an LZMA", None),
        "xlsx" | "xls" | "ods" => ("a spreadsheet's own", None),
        "zip" | "tar" | "tgz" | "7z" | "rar" => ("an archive", None),
        _ => return Ok(()),
    };
    let file = format!("{} is {name} file", input.file.location).replace("File file", "File");
    Err(Error::Format(match needs {
        Some(needed) if needed == format => return Ok(()),
        Some(needed) if format == Format::Lines => format!("{file}; add --format {needed}"),
        Some(needed) => format!("{file}, and --format is {format}; give --format {needed} for its input"),
        None => format!("{file}, which jobs cannot read; convert it first"),
    }))
}

pub fn check_map(reading: &Reading, kind: ModuleKind, name: &str) -> Result<(), Error> {
    if kind == ModuleKind::Rows && (reading.formats.is_empty() || !reading.formats.iter().all(|it| it.has_fields())) {
        let advice = "give --format csv, tsv, jsonl, parquet, sequencefile, records or whole";
        return Err(Error::Format(format!("{name} maps rows, and not lines; {advice}")));
    }
    Ok(())
}

fn refuse<const N: usize>(rules: [(bool, &str); N]) -> Result<(), Error> {
    rules.into_iter().find(|(is_broken, _)| *is_broken).map_or(Ok(()), |(_, rule)| Err(Error::Format(rule.into())))
}
