//! Which time of a topic becomes its `timestamp`, and how that behaves against the log time.

use super::timing::{self, CLOCK_GAP, Cadence, Sample, TimeSource};

/// What a stream's `timestamp` is.
#[derive(Default)]
pub(super) struct Clock {
    pub source: TimeSource,
    /// How far it is behind the log time, typically.
    pub lag: i64,
    /// Whether it jumps, with more than a few messages on either side.
    pub jumps: bool,
    pub cadence: Cadence,
    pub log_cadence: Cadence,
}

impl Clock {
    /// Whether the log time can stand in for a stamp that is not set.
    pub fn is_near_log_time(&self) -> bool {
        self.lag.saturating_abs() <= CLOCK_GAP
    }
}

/// The log times of a stream, and the stamps that are wanted instead.
#[derive(Default)]
pub(super) struct Times {
    log: Cadence,
    stamps: Cadence,
    lags: Sample,
    has_stamps: bool,
    has_nonzero_stamps: bool,
    unset: u64,
    messages: u64,
    last_lag: Option<i64>,
    /// The first message whose stamp jumps against the log time, and by how much.
    first_jump: Option<(u64, i64)>,
}

impl Times {
    pub fn add(&mut self, log_times: &[i64], stamps: Option<Vec<Option<i64>>>) {
        log_times.iter().for_each(|time| self.log.add(*time));
        self.has_stamps |= stamps.is_some();
        for (stamp, log_time) in stamps.into_iter().flatten().zip(log_times) {
            self.messages += 1;
            let Some(stamp) = timing::if_set(stamp, *log_time) else {
                self.unset += 1;
                continue;
            };
            let lag = log_time.saturating_sub(stamp);
            self.stamps.add(stamp);
            self.lags.add(lag);
            self.has_nonzero_stamps |= stamp != 0;
            let step = self.last_lag.replace(lag).map_or(0, |last| last.saturating_sub(lag));
            if step.saturating_abs() > CLOCK_GAP {
                self.first_jump.get_or_insert((self.messages, step));
            }
        }
    }

    /// The stamps of a `latched` topic may be of any age.
    pub fn into_clock(self, source: TimeSource, latched: bool, notes: &mut Vec<String>) -> Clock {
        if !self.has_nonzero_stamps {
            if self.has_stamps {
                notes.push(format!(
                    "its {source} times are all zero or missing, so timestamp is the log time"
                ));
            }
            let (cadence, log_cadence) = (self.log.clone(), self.log);
            return Clock { source: TimeSource::Log, lag: 0, jumps: false, cadence, log_cadence };
        }
        let lag = |percent| self.lags.percentile(percent).unwrap_or(0);
        let jump = self.first_jump.filter(|_| !latched);
        let jumps = jump.is_some() && lag(95).saturating_sub(lag(5)) > CLOCK_GAP;
        let lag = lag(50);
        let clock = Clock { source, lag, jumps, cadence: self.stamps, log_cadence: self.log };
        if let Some((message, step)) = jump {
            let seconds = step / 1_000_000_000;
            notes.push(format!(
                "the clock of its {source} times jumps by {seconds} s at message {message}"
            ));
        }
        if !clock.is_near_log_time() {
            let side = if lag > 0 { "behind" } else { "ahead of" };
            let seconds = lag.unsigned_abs() / 1_000_000_000;
            notes.push(format!("its {source} times are {seconds} s {side} the log time"));
        } else if self.unset > 0 {
            notes.push(format!(
                "{} messages without a {source} time got their log time",
                self.unset
            ));
        }
        clock
    }
}
