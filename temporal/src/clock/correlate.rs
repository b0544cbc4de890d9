//! Finds the clock at which two measurements of one motion agree best.
//!
//! Cross-correlation finds the offset to about a sample, and shows whether another would do as well.
//! A robust fit of `left = gain * right + bias` then refines it. Both signals are averaged over the same
//! span first, since sensors that smooth differently would otherwise disagree.

use super::curve::Curve;
use super::{Estimate, MAX_DRIFT, MILLION, median};

/// The most offsets that are tried on either side, up to the largest that is allowed.
const MAX_LAGS: f64 = 256.0;
/// Rivals are looked for this many times as far, since a repeating motion's true offset may be there.
const RIVAL_REACH: f64 = 3.0;
/// The spans that are averaged, in steps of the correlation and in periods for the fit.
const COARSE_WIDTH: f64 = 2.0;
const FINE_WIDTH: f64 = 8.0;
const MIN_SAMPLES: usize = 32;
const MIN_CORRELATION: f64 = 0.5;
/// How many standard deviations a correlation must be from that of unrelated signals.
const MIN_SIGNIFICANCE: f64 = 6.0;
/// The scale of the Cauchy loss in median residuals, which keeps 95% of least squares' efficiency.
const CAUCHY_SCALE: f64 = 2.385 * 1.4826;
const MAX_ITERATIONS: usize = 40;
/// Neighbouring residuals are alike, so the error is taken from this many runs of them.
const BLOCKS: usize = 16;

/// The offset, the drift, the gain and the bias.
type Parameters = [f64; 4];

/// The clock that moves `right` onto `left`, and its origin in the curves' seconds.
pub(super) fn align(
    left: &Curve,
    right: &Curve,
    max_offset: f64,
    has_drift: bool,
) -> Option<(Estimate, f64)> {
    let period = left.period.max(right.period);
    let step = period.max(max_offset / MAX_LAGS);
    let (offset, sign, is_clear) = correlate(left, right, step, max_offset)?;
    let width = (FINE_WIDTH * period).max(COARSE_WIDTH * step);
    let shared = |time: f64| {
        left.mean(time + offset, width)?;
        Some((time, right.mean(time, width)?.0))
    };
    let samples: Vec<_> = right.times(0.75 * period).into_iter().filter_map(shared).collect();
    let origin = (samples.first()?.0 + samples.last()?.0) / 2.0;
    let fit = Fit { left, samples, origin, width, has_drift };
    let ([refined, drift, ..], error, center) = fit.solve(offset, sign)?;
    // Where the motion says most, the offset does not depend on the drift.
    let (refined, origin) = (refined + drift * center, origin + center);
    let confident = is_clear
        && (refined - offset).abs() <= width
        && refined.abs() <= max_offset
        && drift.abs() <= MAX_DRIFT
        && error <= step;
    let drift_ppm = drift * MILLION;
    Some((Estimate { offset_seconds: refined, drift_ppm, error, confident, origin: 0 }, origin))
}

/// The best offset among the multiples of `step`, the sign of the correlation there, and whether it
/// stands out from chance and from all other offsets.
fn correlate(left: &Curve, right: &Curve, step: f64, max_offset: f64) -> Option<(f64, f64, bool)> {
    // The multiples of the step that have a sample, so that a long gap costs nothing.
    let series = |curve: &Curve| {
        let mut ticks =
            Vec::from_iter(curve.times(0.0).iter().map(|time| (time / step).round() as i64));
        ticks.dedup();
        let mean = |tick: i64| Some((tick, curve.mean(tick as f64 * step, COARSE_WIDTH * step)?.0));
        standardized(ticks.into_iter().filter_map(mean).collect())
    };
    let (ours, theirs) = (series(left)?, series(right)?);
    let allowed = (max_offset / step).ceil() as i64;
    let reach = (RIVAL_REACH * max_offset / step).ceil() as i64 + 2;
    let mut sums = vec![[0.0; 6]; 2 * reach as usize + 1];
    for &(tick, b) in &theirs {
        let near = &ours[ours.partition_point(|it| it.0 < tick - reach)..];
        for &(at, a) in near.iter().take_while(|it| it.0 <= tick + reach) {
            let [n, x, y, xx, yy, xy] = sums[(at - tick + reach) as usize];
            sums[(at - tick + reach) as usize] =
                [n + 1.0, x + a, y + b, xx + a * a, yy + b * b, xy + a * b];
        }
    }
    // A short overlap correlates well by chance.
    let least = sums.iter().map(|it| it[0] / 2.0).fold(MIN_SAMPLES as f64, f64::max);
    let pearson = |&[n, x, y, xx, yy, xy]: &[f64; 6]| {
        let value = (n * xy - x * y) / ((n * xx - x * x) * (n * yy - y * y)).sqrt();
        if n >= least && value.is_finite() { value.clamp(-1.0, 1.0) } else { 0.0 }
    };
    let signed: Vec<f64> = sums.iter().map(pearson).collect();
    let all: Vec<f64> = signed.iter().map(|it| it.abs()).collect();
    let lags = (reach - allowed) as usize..=(reach + allowed) as usize;
    let best = lags.max_by(|&a, &b| all[a].total_cmp(&all[b])).filter(|&at| all[at] > 0.0)?;

    // A rival lies beyond a valley, or is higher still.
    let (peak, mut rival) = (all[best], 0.0_f64);
    for side in [all[best + 1..].to_vec(), all[..best].iter().rev().copied().collect()] {
        let mut valley = peak;
        for value in side {
            valley = valley.min(value);
            if value > valley + 0.02 || value > peak {
                rival = rival.max(value);
            }
        }
    }
    let swings = swings(&ours).min(swings(&theirs)) as f64;
    let is_clear = peak >= MIN_CORRELATION
        && peak.min(0.999).atanh() * swings.sqrt() >= MIN_SIGNIFICANCE
        && 1.0 - rival > 1.5 * (1.0 - peak) + 0.02;
    Some(((best as i64 - reach) as f64 * step, signed[best].signum(), is_clear))
}

/// `series` with a mean of 0 and a deviation of 1, and its few most extreme values cut off. `None` if it
/// is short or still.
fn standardized(mut series: Vec<(i64, f64)>) -> Option<Vec<(i64, f64)>> {
    let mut sorted = Vec::from_iter(series.iter().map(|it| it.1));
    sorted.sort_unstable_by(f64::total_cmp);
    let (count, cut) = (Some(sorted.len()).filter(|&it| it >= MIN_SAMPLES)?, sorted.len() / 200);
    series.iter_mut().for_each(|it| it.1 = it.1.max(sorted[cut]).min(sorted[count - 1 - cut]));
    let mean = series.iter().map(|it| it.1).sum::<f64>() / count as f64;
    let deviation =
        (series.iter().map(|it| (it.1 - mean).powi(2)).sum::<f64>() / count as f64).sqrt();
    series.iter_mut().for_each(|it| it.1 = (it.1 - mean) / deviation);
    deviation.is_normal().then_some(series)
}

/// How often a standardized series goes from low to high or back, which is about how many independent
/// values it has.
fn swings(series: &[(i64, f64)]) -> usize {
    let mut sides =
        Vec::from_iter(series.iter().filter(|it| it.1.abs() > 0.3).map(|it| it.1 > 0.0));
    sides.dedup();
    sides.len().saturating_sub(1)
}

struct Fit<'a> {
    left: &'a Curve,
    /// The right's times, and its means there.
    samples: Vec<(f64, f64)>,
    origin: f64,
    width: f64,
    has_drift: bool,
}

impl Fit<'_> {
    /// For each sample, its residual and how each parameter changes that.
    fn residuals(&self, [offset, drift, gain, bias]: Parameters) -> Vec<(f64, Parameters)> {
        let residual = |&(time, right): &(f64, f64)| {
            let elapsed = if self.has_drift { time - self.origin } else { 0.0 };
            let (left, slope) = self.left.mean(time + offset + drift * elapsed, self.width)?;
            Some((left - gain * right - bias, [slope, slope * elapsed, -right, -1.0]))
        };
        self.samples.iter().filter_map(residual).collect()
    }

    /// Gauss-Newton steps with reweighting. It gives the parameters, the standard error of a time
    /// at either end, and how long after the origin the offset is best known.
    fn solve(&self, offset: f64, sign: f64) -> Option<(Parameters, f64, f64)> {
        // The gain and the bias start from the signals' medians and spreads.
        let spread = |mut values: Vec<f64>| {
            let middle = median(&mut values)?;
            Some((middle, values.iter().map(|it| (it - middle).abs()).sum::<f64>()))
        };
        let rows = self.residuals([offset, 0.0, 0.0, 0.0]);
        let left = spread(rows.iter().map(|it| it.0).collect())?;
        let right = spread(rows.iter().map(|it| -it.1[2]).collect())?;
        let gain = sign * left.1 / right.1;
        let mut parameters = [offset, 0.0, gain, left.0 - gain * right.0];
        let (half, mut error) = (self.origin - self.samples[0].0, f64::NAN);
        let mut center = 0.0;
        for _ in 0..MAX_ITERATIONS {
            let rows = Some(self.residuals(parameters)).filter(|rows| rows.len() >= MIN_SAMPLES)?;
            let usual = median(&mut Vec::from_iter(rows.iter().map(|it| it.0.abs())))?;
            // Where the signals mostly rest, the usual residual says nothing of those in motion.
            let scale = (CAUCHY_SCALE * usual).max(0.01 * left.1 / rows.len() as f64);
            let (mut normal, mut pulls) = ([[0.0; 4]; 4], [[0.0; 4]; BLOCKS]);
            for (at, (residual, slopes)) in rows.iter().enumerate() {
                let weight = 1.0 / (1.0 + (residual / scale).powi(2));
                for (row, slope) in slopes.iter().enumerate() {
                    pulls[at * BLOCKS / rows.len()][row] -= weight * slope * residual;
                    normal[row]
                        .iter_mut()
                        .zip(slopes)
                        .for_each(|(sum, it)| *sum += weight * slope * it);
                }
            }
            normal[1][1] += f64::from(!self.has_drift);
            center = normal[0][1] / normal[0][0];
            let moves = pulls.map(|pull| solved(normal, pull));
            let total = |at: usize| moves.iter().map(|it| it[at]).sum::<f64>();
            parameters = std::array::from_fn(|at| parameters[at] + total(at));
            error =
                moves.iter().map(|it| it[0].powi(2) + (it[1] * half).powi(2)).sum::<f64>().sqrt();
            if total(0).abs() + (total(1) * half).abs() < 1e-6 * self.width {
                break;
            }
        }
        error.is_finite().then_some((parameters, error, center))
    }
}

/// The solution of a positive definite system, by elimination.
fn solved(mut matrix: [Parameters; 4], mut values: Parameters) -> Parameters {
    for pivot in 0..4 {
        let (own, value) = (matrix[pivot], values[pivot]);
        for row in (0..4).filter(|&row| row != pivot) {
            let factor = matrix[row][pivot] / own[pivot];
            matrix[row].iter_mut().zip(own).for_each(|(entry, it)| *entry -= factor * it);
            values[row] -= factor * value;
        }
    }
    std::array::from_fn(|at| values[at] / matrix[at][at])
}
