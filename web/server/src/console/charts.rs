//! Drawings. Their sizes are attributes of SVG, since the security policy allows no style within a page.

use std::collections::BTreeMap;
use std::fmt::Write;

use maud::{Markup, html};
use wasmill_job::{Ending, QueueShare, Span, Timeline};
use wasmill_model::{Count, Size, counted};

use super::parts::{duration, percent};

/// About how high a timeline's lanes are together, in pixels.
const TIMELINE_HEIGHT: u32 = 320;
const TICKS: u32 = 4;

/// Values at places from 0 to 1, up to `top`.
pub fn area(name: &str, points: &[(f64, f64)], top: f64) -> Markup {
    let mut line = String::new();
    for (place, value) in points {
        _ = write!(line, " {:.1},{:.1}", 1e3 * place.clamp(0.0, 1.0), 99.0 - 97.0 * (value / top.max(1e-9)).min(1.0));
    }
    let ends = [points.last(), points.first()].map(|it| it.map_or(0.0, |(place, _)| 1e3 * place.clamp(0.0, 1.0)));
    html! {
        svg.area viewBox="0 0 1000 100" preserveAspectRatio="none" role="img" aria-label=(name) {
            polygon points=(format!("{line} {:.1},100 {:.1},100", ends[0], ends[1])) {}
            polyline points=(line) {}
        }
    }
}

pub fn partitions(sizes: &[u64]) -> Markup {
    let mut sorted = sizes.to_vec();
    sorted.sort_unstable();
    let (Some(&least), Some(&most)) = (sorted.first(), sorted.last()) else { return html! {} };
    let (median, width) = (sorted[(sorted.len() - 1) / 2], 1.0 / sizes.len().max(8) as f64);
    let words = format!("From {} to {}, with a median of {}.", Size(least), Size(most), Size(median));
    html! {
        svg.columns role="img" aria-label=(words) {
            @for (index, &size) in sizes.iter().enumerate() {
                @let height = (size as f64 / most.max(1) as f64).max(0.01);
                rect.(if size > 3 * median.max(1 << 20) { "warn" } else { "busy" }) x=(percent(index as f64 * width))
                    width=(percent(0.8 * width)) y=(percent(1.0 - height)) height=(percent(height)) { title { (Size(size)) } }
            }
        }
        p.faint { "What each reduce had to sort. " (words) }
    }
}

/// What a queue holds, within what it is guaranteed and the most that it may have.
pub fn share(share: &QueueShare) -> Markup {
    let [used, guaranteed, most] =
        [share.held.used_percent, share.guaranteed_percent, share.max_percent].map(|it| it / 100.0);
    html! {
        svg.share aria-hidden="true" {
            rect.most width=(percent(most)) y="2" height="14" {}
            rect.guaranteed width=(percent(guaranteed)) y="2" height="14" {}
            rect.warn width=(percent(used)) y="5" height="8" {}
            rect.busy width=(percent(used.min(guaranteed))) y="5" height="8" {}
            line x1=(percent(guaranteed)) x2=(percent(guaranteed)) y1="0" y2="18" {}
        }
    }
}

/// Each is a class and its meaning.
pub fn legend<'a>(all: impl IntoIterator<Item = (&'a str, &'a str)>) -> Markup {
    html! { ul.legend { @for (class, meaning) in all { li { svg aria-hidden="true" { rect.(class) width="10" height="10" rx="2" {} } (meaning) } } } }
}

pub fn timeline(timeline: &Timeline, seconds: f64) -> Markup {
    let mut nodes = BTreeMap::<_, Vec<&Span>>::new();
    timeline.spans.iter().for_each(|span| nodes.entry(span.node).or_default().push(span));
    let lanes_of = |spans: &[&Span]| spans.iter().map(|span| span.lane + 1).max().unwrap_or(1);
    let lane = (TIMELINE_HEIGHT / nodes.values().map(|spans| lanes_of(spans)).sum::<u32>().max(1)).clamp(2, 18);
    let whole = seconds.max(timeline.seconds()).max(1e-3);
    html! {
        .timeline {
            @for (node, spans) in &nodes {
                @let attempts = counted(spans.iter().map(|span| span.attempts).sum(), "attempt");
                span { "Node " (node) }
                svg height=(lane * lanes_of(spans)) role="img" aria-label=(attempts) {
                    @for span in spans {
                        rect.(look(span).0) x=(percent(span.start / whole)) y=(lane * span.lane) height=(lane - 1 - lane / 8)
                            width=(percent(((span.end - span.start) / whole).max(0.001))) { title { (tell(span)) } }
                    }
                }
            }
            span {}
            .ticks { @for tick in 0..=TICKS { span { (duration(whole * f64::from(tick) / f64::from(TICKS))) } } }
        }
        (legend(BTreeMap::from_iter(timeline.spans.iter().map(look))))
        @if timeline.omitted > 0 { p.faint { (Count(timeline.omitted)) " of the shortest attempts are not drawn." } }
    }
}

fn look(span: &Span) -> (&'static str, &'static str) {
    match (span.ending, &*span.stage) {
        (Ending::Done, "map") => ("busy", "Map"),
        (Ending::Done, "reduce") => ("other", "Reduce"),
        (Ending::Done, _) => ("plain", "Preparing"),
        (Ending::Running, _) => ("running", "Running"),
        (Ending::Failed, _) => ("bad", "Failed"),
        (Ending::Preempted, _) => ("warn", "Preempted"),
        (Ending::Stopped, _) => ("stopped", "Stopped"),
    }
}

fn tell(span: &Span) -> String {
    let what = match span.attempts {
        1 => format!("{} {}", span.stage, span.index),
        many => counted(many, &span.stage),
    };
    format!("{what}: {}, {}", format!("{:?}", span.ending).to_lowercase(), duration(span.end - span.start))
}
