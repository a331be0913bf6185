//! A bench instrument behind a driver that blocks.
//!
//! A handler that is not `async` runs on a thread where it may block, so a long sweep holds up no
//! other call and can be cancelled. `Supply` simulates the driver: put your vendor's in its place.

use std::{
    sync::{Mutex, MutexGuard, TryLockError},
    time::Duration,
};

use rondo_mcp::{Context, Json, Result, Server, State, tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A simulated power supply, with a resistor across it.
#[derive(Default)]
struct Supply {
    volts: f64,
}

impl Supply {
    const LOAD_OHMS: f64 = 100.0;
    const SETTLING_TIME: Duration = Duration::from_millis(50);

    fn set(&mut self, volts: f64) {
        self.volts = volts;
        std::thread::sleep(Self::SETTLING_TIME);
    }

    fn measure(&self) -> Reading {
        Reading { volts: self.volts, amps: self.volts / Self::LOAD_OHMS }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Reading {
    volts: f64,
    amps: f64,
}

#[derive(Default)]
struct Bench(Mutex<Supply>);

impl Bench {
    /// A command never queues, so none reaches the instrument long after it was given.
    fn supply(&self) -> Result<MutexGuard<'_, Supply>> {
        self.0.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => "The supply is busy with another command".into(),
            TryLockError::Poisoned(_) => "The driver has failed: restart the server".into(),
        })
    }
}

/// Measure the supply's output.
#[tool(read_only)]
fn measure(bench: State<Bench>) -> Result<Json<Reading>> {
    Ok(Json(bench.supply()?.measure()))
}

/// Measure at evenly spaced, safe voltages, and then switch the output off.
#[tool]
fn sweep(
    cx: &Context,
    bench: State<Bench>,
    /// The last voltage
    #[schemars(range(min = 0, max = 5))]
    to_volts: f64,
    #[schemars(range(min = 1, max = 1000))] points: u16,
) -> Result<Json<Vec<Reading>>> {
    let (mut supply, mut readings) = (bench.supply()?, Vec::new());
    // A thread cannot be stopped from outside, so it looks for itself.
    for point in (1..=points).take_while(|_| !cx.is_cancelled()) {
        supply.set(to_volts * f64::from(point) / f64::from(points));
        readings.push(supply.measure());
        cx.progress(point.into(), Some(points.into()), "");
    }
    supply.set(0.0);
    Ok(Json(readings))
}

#[derive(Deserialize, JsonSchema)]
struct Clearance {
    /// Nobody is touching the circuit
    clear: bool,
}

/// Send one pulse of any voltage, once the user has confirmed it.
#[tool(destructive)]
async fn pulse(
    cx: &Context,
    bench: State<Bench>,
    #[schemars(range(min = 0, max = 60))] volts: f64,
) -> Result<Json<Reading>> {
    let Clearance { clear } = cx.ask("clearance", format!("Send a pulse of {volts} V?")).await?;
    if !clear {
        return Err("The circuit is not clear, so no pulse was sent".into());
    }
    // In a step, the pulse is sent once even if the client sends its confirmation twice.
    let send = move |_: &Context| {
        let mut supply = bench.supply()?;
        supply.set(volts);
        let reading = supply.measure();
        supply.set(0.0);
        Ok(reading)
    };
    cx.step("pulse", |_| cx.blocking(send)).await.map(Json)
}

#[tokio::main]
async fn main() -> Result<()> {
    let server = Server::new("instrument", "1.0.0").state(Bench::default());
    server.tool(measure::tool()).tool(sweep::tool()).tool(pulse::tool()).run().await
}
