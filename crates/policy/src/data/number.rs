//! Numbers that compare and combine exactly, however they were spelt.

use std::cmp::Ordering;
use std::fmt;

use num_bigint::{BigInt, Sign};
use num_rational::BigRational;
use rust_decimal::Decimal;

/// Bounds the digits and the exponent of a number, with room for every double.
const MAX_DIGITS: usize = 400;
/// Bounds what arithmetic may build.
const MAX_BITS: u64 = 4096;

/// Whether the number is short enough to write out, judged without doing so.
pub(crate) fn is_in_range(text: &str) -> bool {
    let small =
        |exponent: &str| exponent.parse::<isize>().is_ok_and(|n| n.unsigned_abs() <= MAX_DIGITS);
    text.len() <= MAX_DIGITS && text.split_once(['e', 'E']).is_none_or(|(_, power)| small(power))
}

/// A value that fits a `Decimal` is always held as one, which keeps ordinary numbers fast.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ExactNumber {
    Decimal(Decimal),
    Ratio(Box<BigRational>),
}

impl ExactNumber {
    pub const ZERO: Self = Self::Decimal(Decimal::ZERO);

    /// Reads decimal digits with an optional sign, point and exponent.
    pub fn parse(text: &str) -> Option<Self> {
        if let Ok(whole) = text.parse::<i64>() {
            return Some(whole.into());
        }
        let numeric = |byte: u8| byte.is_ascii_digit() || b"+-.eE".contains(&byte);
        if !is_in_range(text) || !text.bytes().all(numeric) {
            return None;
        }
        if let Ok(decimal) = Decimal::from_str_exact(text) {
            return Some(Self::Decimal(decimal));
        }
        text.parse::<f64>().ok()?;
        let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let exponent = exponent.parse::<i32>().ok()? - fraction.len() as i32;
        let digits: BigInt = format!("{whole}{fraction}").parse().ok()?;
        Self::from_ratio(BigRational::from(BigInt::from(10)).pow(exponent) * digits)
    }

    /// The exact value of a double.
    pub fn from_double(double: f64) -> Option<Self> {
        Self::from_ratio(BigRational::from_float(double)?)
    }

    fn from_ratio(ratio: BigRational) -> Option<Self> {
        let decimal = || {
            let denominator = i128::try_from(ratio.denom()).ok()?;
            let scale = (0..=Decimal::MAX_SCALE).find(|n| 10_i128.pow(*n) % denominator == 0)?;
            let digits = i128::try_from(ratio.numer()).ok()?;
            let digits = digits.checked_mul(10_i128.pow(scale) / denominator)?;
            Decimal::try_from_i128_with_scale(digits, scale).ok()
        };
        match decimal() {
            Some(decimal) => Some(Self::Decimal(decimal)),
            None if ratio.numer().bits().max(ratio.denom().bits()) > MAX_BITS => None,
            None => Some(Self::Ratio(Box::new(ratio))),
        }
    }

    fn ratio(&self) -> BigRational {
        match self {
            Self::Decimal(decimal) => {
                BigRational::new(decimal.mantissa().into(), 10_i128.pow(decimal.scale()).into())
            }
            Self::Ratio(ratio) => (**ratio).clone(),
        }
    }

    pub fn decimal(&self) -> Option<Decimal> {
        match self {
            Self::Decimal(decimal) => Some(*decimal),
            Self::Ratio(_) => None,
        }
    }

    pub fn is_whole(&self) -> bool {
        match self {
            Self::Decimal(decimal) => decimal.is_integer(),
            Self::Ratio(ratio) => ratio.is_integer(),
        }
    }

    pub fn whole(&self) -> Option<i64> {
        self.decimal().filter(Decimal::is_integer)?.try_into().ok()
    }

    pub fn is_negative(&self) -> bool {
        match self {
            Self::Decimal(decimal) => *decimal < Decimal::ZERO,
            Self::Ratio(ratio) => ratio.numer().sign() == Sign::Minus,
        }
    }

    pub fn negated(&self) -> Self {
        match self {
            Self::Decimal(decimal) => Self::Decimal(-decimal),
            Self::Ratio(ratio) => Self::Ratio(Box::new(-&**ratio)),
        }
    }

    pub fn truncated(&self) -> Option<Self> {
        match self {
            Self::Decimal(decimal) => Some(Self::Decimal(decimal.trunc())),
            Self::Ratio(ratio) => Self::from_ratio(ratio.trunc()),
        }
    }

    // `Decimal` rounds by giving up places, so a result that kept them all is exact.

    pub fn plus(&self, other: &Self) -> Option<Self> {
        if let (Self::Decimal(a), Self::Decimal(b)) = (self, other)
            && let Some(sum) = a.checked_add(*b)
            && sum.scale() == a.scale().max(b.scale())
        {
            return Some(Self::Decimal(sum));
        }
        Self::from_ratio(self.ratio() + other.ratio())
    }

    pub fn times(&self, other: &Self) -> Option<Self> {
        if let (Self::Decimal(a), Self::Decimal(b)) = (self, other)
            && let Some(product) = a.checked_mul(*b)
            && product.scale() == a.scale() + b.scale()
        {
            return Some(Self::Decimal(product));
        }
        Self::from_ratio(self.ratio() * other.ratio())
    }

    pub fn over(&self, divisor: &Self) -> Option<Self> {
        (*divisor != Self::ZERO).then(|| Self::from_ratio(self.ratio() / divisor.ratio()))?
    }

    pub fn remainder(&self, divisor: &Self) -> Option<Self> {
        self.plus(&self.over(divisor)?.truncated()?.times(divisor)?.negated())
    }
}

impl From<i64> for ExactNumber {
    fn from(whole: i64) -> Self {
        Self::Decimal(whole.into())
    }
}

impl Ord for ExactNumber {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Decimal(a), Self::Decimal(b)) => a.cmp(b),
            _ => self.ratio().cmp(&other.ratio()),
        }
    }
}

impl PartialOrd for ExactNumber {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Equal numbers give the same text.
impl fmt::Display for ExactNumber {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Decimal(decimal) => decimal.normalize().fmt(f),
            Self::Ratio(ratio) => ratio.fmt(f),
        }
    }
}
