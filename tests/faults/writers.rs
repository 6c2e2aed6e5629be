//! Threads that keep changing the bank, in transactions that each leave its total as it was.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle, park_timeout, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;
use rowtide_tests::{Database, Session};

use crate::bank::ACCOUNTS;

/// The cards of the accounts that each writer opens and closes. Their ids lie below and above all
/// others, and so in the first and the last piece of a load.
const CARDS: [RangeInclusive<u32>; 2] = [1..=20, 5_000_001..=5_000_020];

/// The writers of one bank, which stop when this is dropped.
pub struct Writers {
    stop: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Writers {
    pub fn start(bank: &Database, deposits: &RangeInclusive<u32>, rng: &mut Rng) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let writers = CARDS.map(|cards| Writer::new(bank, cards, deposits.clone(), rng.fork()));
        let threads = writers.map(|writer| {
            let stop = stop.clone();
            thread::spawn(move || writer.work(&stop))
        });
        Self { stop, threads: threads.into() }
    }
}

impl Drop for Writers {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        self.threads.iter().for_each(|thread| thread.thread().unpark());
        let failures = self.threads.drain(..).filter_map(|thread| thread.join().err()).count();
        assert!(failures == 0 || thread::panicking(), "a writer failed");
    }
}

/// An account that will be closed again. It has one deposit, with the same id.
#[derive(Clone, Copy)]
struct Guest {
    id: u32,
    money: u32,
}

struct Writer {
    session: Session,
    rng: Rng,
    cards: RangeInclusive<u32>,
    deposits: RangeInclusive<u32>,
    /// By card.
    guests: HashMap<u32, Guest>,
}

impl Writer {
    fn new(
        bank: &Database,
        cards: RangeInclusive<u32>,
        deposits: RangeInclusive<u32>,
        rng: Rng,
    ) -> Self {
        let session = bank.session();
        let rows = session.rows(&format!(
            "SELECT card, a.id, balance + amount FROM accounts a JOIN deposits d ON d.id = a.id
             WHERE card >= {} AND card <= {}",
            cards.start(),
            cards.end()
        ));
        let guest = |row: &String| {
            let cells: Vec<_> = row.split(" | ").map(|it| it.parse().expect("a number")).collect();
            (cells[0], Guest { id: cells[1], money: cells[2] })
        };
        Self { guests: rows.iter().map(guest).collect(), session, rng, cards, deposits }
    }

    /// Writes until it is told to stop, or its server goes away.
    fn work(mut self, stop: &AtomicBool) {
        while !stop.load(Relaxed) {
            let began = Instant::now();
            let outcome = match self.rng.u8(..100) {
                0 => self.shift_every_balance(),
                1..30 => self.transfer(),
                30..60 => self.pay_in(),
                _ => self.open_or_close(),
            };
            if let Err(error) = outcome {
                // Some engines have rolled back already.
                let _ = self.session.try_execute("ROLLBACK");
                if self.session.try_execute("SELECT 1").is_err() {
                    return;
                }
                let error = format!("{error:#}");
                assert!(error.to_lowercase().contains("lock"), "a write was rejected: {error}");
            }
            // On a slow machine, writers at a fixed rate would leave rowtide no time to run.
            let pause = Duration::from_millis(self.rng.u64(..40)) + 4 * began.elapsed();
            park_timeout(pause.min(Duration::from_secs(1)));
        }
    }

    fn transfer(&mut self) -> anyhow::Result<()> {
        let amount = self.rng.i64(1..1000);
        let statements = [self.credit(-amount), self.credit(amount)];
        self.commit(&statements)
    }

    fn pay_in(&mut self) -> anyhow::Result<()> {
        let (amount, id) = (self.rng.i64(-500..500), self.rng.u32(self.deposits.clone()));
        let statements = [
            self.credit(-amount),
            format!(
                "UPDATE deposits SET amount = amount + {amount}, stamp = {{now}} WHERE id = {id}"
            ),
        ];
        self.commit(&statements)
    }

    fn shift_every_balance(&mut self) -> anyhow::Result<()> {
        self.commit(&[format!(
            "UPDATE accounts SET balance = balance + 1 - 2 * (id % 2) WHERE id >= {} AND id <= {}",
            ACCOUNTS.start(),
            ACCOUNTS.end()
        )])
    }

    /// Each card has two ids to choose from, so a new account needs either the key or the unique
    /// value of a closed one.
    fn open_or_close(&mut self) -> anyhow::Result<()> {
        let card = self.rng.u32(self.cards.clone());
        if let Some(&Guest { id, money }) = self.guests.get(&card) {
            let statements = [
                self.credit(money.into()),
                format!("DELETE FROM deposits WHERE id = {id}"),
                format!("DELETE FROM accounts WHERE id = {id}"),
            ];
            self.commit(&statements)?;
            self.guests.remove(&card);
        } else {
            let id = 2 * card + self.rng.u32(..2);
            let (balance, amount) = (self.rng.u32(1..500), self.rng.u32(1..500));
            let money = balance + amount;
            let statements = [
                self.credit(-i64::from(money)),
                format!(
                    "INSERT INTO accounts (id, card, balance) VALUES ({id}, {card}, {balance})"
                ),
                format!("INSERT INTO deposits VALUES ({id}, {id}, {amount}, {{now}})"),
            ];
            self.commit(&statements)?;
            self.guests.insert(card, Guest { id, money });
        }
        Ok(())
    }

    fn credit(&mut self, amount: i64) -> String {
        let id = self.rng.u32(ACCOUNTS);
        format!("UPDATE accounts SET balance = balance + {amount} WHERE id = {id}")
    }

    /// Now and then the commit comes late, after that of a younger transaction.
    fn commit(&mut self, statements: &[String]) -> anyhow::Result<()> {
        self.session.try_execute(&format!("{{begin}}; {}", statements.join("; ")))?;
        if self.rng.u8(..20) == 0 {
            sleep(Duration::from_millis(self.rng.u64(..100)));
        }
        self.session.try_execute("COMMIT")
    }
}
