//! Classifying IP addresses, so that a server cannot point mcpool at a more private network than
//! its own (server-side request forgery).

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde::{Deserialize, Serialize};

/// The part of the network that an address is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AddressClass {
    Public,
    Private,
    Loopback,
    /// Link-local, multicast and reserved addresses. Clouds keep machine credentials here.
    Reserved,
}

impl AddressClass {
    pub fn of(address: IpAddr) -> Self {
        match address {
            IpAddr::V4(address) => Self::of_v4(address),
            IpAddr::V6(address) => Self::of_v6(address),
        }
    }

    fn of_v4(address: Ipv4Addr) -> Self {
        match address.octets() {
            // Connecting to 0.0.0.0 reaches this machine.
            [0 | 127, ..] => Self::Loopback,
            // The last two are the instance services of Alibaba Cloud and Azure.
            [169, 254, ..] | [192, 0, 0, _] | [224..=255, ..] => Self::Reserved,
            [100, 100, 100, 200] | [168, 63, 129, 16] => Self::Reserved,
            [10, ..] | [172, 16..=31, ..] | [192, 168, ..] => Self::Private,
            [100, 64..=127, ..] | [198, 18..=19, ..] => Self::Private,
            _ => Self::Public,
        }
    }

    fn of_v6(address: Ipv6Addr) -> Self {
        let embedded =
            |high: u16, low: u16| Self::of_v4((u32::from(high) << 16 | u32::from(low)).into());
        match address.segments() {
            // Mapped, compatible (which covers `::` and `::1`), NAT64 and 6to4 addresses.
            [0, 0, 0, 0, 0, 0 | 0xffff, high, low]
            | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
            | [0x2002, high, low, ..] => embedded(high, low),
            // The instance services of AWS and Google Cloud, and Teredo.
            [0xfd00, 0xec2, ..] | [0xfd20, 0xce, ..] | [0x2001, 0, ..] => Self::Reserved,
            [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] | [0x64, 0xff9b, 1, ..] => Self::Private,
            [0x2000..=0x3fff, ..] => Self::Public,
            _ => Self::Reserved,
        }
    }

    /// Whether a server in this class may point mcpool to an address in the class `target`.
    pub fn may_refer_to(self, target: Self) -> bool {
        target == Self::Public
            || target == self
            || (self, target) == (Self::Loopback, Self::Private)
    }

    /// The class as a noun phrase, for messages.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Public => "a public address",
            Self::Private => "a private address",
            Self::Loopback => "this machine",
            Self::Reserved => "a link-local or reserved address",
        }
    }
}
