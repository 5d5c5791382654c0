//! The thread of a user queue: it watches the doorbell, and hands what the ring holds to an engine.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::time::Duration;

use nix::errno::Errno;
use rescl_sim_shader::GpuAddress;

use super::queue::{Kind, Queue, SILENT};
use crate::cost::Step;
use crate::engines::aql::PacketProcessor;
use crate::engines::pm4::{self, Engine, Hang, Processor, Submission, Switches};
use crate::engines::ring::Ring;
use crate::engines::sdma;
use crate::journal::{self, Event};
use crate::{clock, lock};

/// A write to a doorbell cannot be trapped, so it is polled, with pauses of up to this.
const LONGEST_SLEEP: Duration = Duration::from_millis(50);

/// Why a queue hangs.
type Verdict = Result<(), String>;

impl Queue {
    pub(super) fn serve(&self) {
        let mut read = 0;
        match self.kind {
            Kind::Pm4 => {
                let mut processor = Processor::for_user_queue(self.engine(), self);
                self.at_each_doorbell(|written| self.run_pm4(&mut processor, &mut read, written));
            }
            Kind::Aql => {
                let read_pointer = self.ring().read_pointer;
                let mut processor = PacketProcessor::new(self.engine(), self, read_pointer);
                self.at_each_doorbell(|last| self.run_aql(&mut processor, &mut read, last));
            }
            Kind::Sdma(_) => self.at_each_doorbell(|written| self.run_sdma(&mut read, written)),
        }
    }

    fn engine(&self) -> &Engine {
        &self.node.device.engine
    }

    fn ring(&self) -> Ring {
        Ring {
            base: self.request.ring_base_address,
            bytes: self.request.ring_size.into(),
            read_pointer: GpuAddress(self.request.read_pointer_address),
            write_pointer: GpuAddress(self.request.write_pointer_address),
        }
    }

    fn at_each_doorbell(&self, mut run: impl FnMut(u64) -> Verdict) {
        while let Some(value) = self.wait_for_doorbell() {
            let outcome = catch_unwind(AssertUnwindSafe(|| run(value)));
            if let Err(text) = outcome.unwrap_or_else(|_| Err("the simulator itself failed".into()))
            {
                self.hang(format_args!("queue {}: {text}", self.id));
            }
            self.let_go();
            self.raise_exception();
        }
    }

    fn wait_for_doorbell(&self) -> Option<u64> {
        clock::poll(LONGEST_SLEEP, || {
            match self.doorbell().load(Ordering::SeqCst) {
                _ if self.halted() => Some(None),
                SILENT => None,
                _ => Some(Some(self.read_doorbell(true).0)),
            }
        })
    }

    /// Gives its value, and whether that is news to the cost model. It is silent again if `take`.
    pub(super) fn read_doorbell(&self, take: bool) -> (u64, bool) {
        let log = (self.stats().cost.model()).map(|model| (model, lock(&self.rung)));
        let value = match take {
            true => self.doorbell().swap(SILENT, Ordering::SeqCst),
            false => self.doorbell().load(Ordering::SeqCst),
        };
        let log = log.filter(|_| value != SILENT);
        (
            value,
            log.is_some_and(|(model, mut log)| log.note(model, value)),
        )
    }

    /// For work that could not start before the doorbell had `value`.
    fn charge_doorbell(&self, value: u64) {
        if let Some(model) = self.stats().cost.model() {
            self.read_doorbell(false);
            let time = lock(&self.rung).reached(model, value);
            self.charge(Step::Doorbell(time));
        }
    }

    /// Hardware would hang, until the next preemption fails and the queue is reset. That comes at
    /// once here, and harms no other queue.
    fn hang(&self, why: impl std::fmt::Display) {
        self.journal().violation(why);
        self.stop(Errno::ETIME);
        self.kfd.events.signal_reset(self.node.id);
    }

    fn check_caching(&self) -> Verdict {
        let checks = lock(&self.kfd.kernel.switches).checks_hazards();
        match checks {
            true => self.ring().check_caching(self.engine(), self),
            false => Ok(()),
        }
    }

    /// Calls `run` to take a job from the front of `words` and run it, until none is left. The first
    /// job has begun already, for the fetch.
    fn each_job(&self, words: &[u32], mut run: impl FnMut(&mut &[u32])) {
        let mut rest = words;
        while !rest.is_empty() && !self.halted() {
            if rest.len() < words.len() {
                self.begin_job();
            }
            run(&mut rest);
        }
    }

    fn run_pm4(
        &self,
        processor: &mut Processor<'_, Self>,
        read: &mut u64,
        written: u64,
    ) -> Verdict {
        if *read == written {
            return Ok(());
        }
        self.begin_job();
        self.check_caching()?;
        let Some(words) =
            (self.ring()).fetch_pm4(self, std::mem::replace(read, written), written)?
        else {
            return Ok(());
        };
        processor.doorbell();
        self.each_job(&words, |rest| {
            self.charge_doorbell(written - rest.len() as u64 + 1);
            let job = pm4::take_job(rest, self.engine());
            let end = self.run_job(job.ib, |switches| processor.run_ring(job.words, switches));
            // A host that has seen the fence may free what an earlier release has stored to.
            processor.complete_each_release(|| self.let_go());
            self.finish_job(end);
        });
        Ok(())
    }

    fn run_sdma(&self, read: &mut u64, written: u64) -> Verdict {
        if *read == written {
            return Ok(());
        }
        self.begin_job();
        let words = self
            .ring()
            .fetch_sdma(self, *read, written)?
            .unwrap_or_default();
        self.each_job(&words, |rest| {
            self.charge_doorbell(written - 4 * rest.len() as u64 + 1);
            let job = sdma::take_job(rest, self.engine());
            let run = |words, switches: &_| sdma::run(self.engine(), self, words, switches);
            let mut end = self.run_job(None, |switches| run(job.work, switches));
            if end.is_none() {
                let switches = lock(&self.kfd.kernel.switches).clone();
                end = match run(job.signals, &switches) {
                    Ok(()) => {
                        *read = written - 4 * rest.len() as u64;
                        self.ring().report_read(self, *read);
                        None
                    }
                    Err(Hang::Violation(text)) => Some(BadEnd::Violation(text)),
                    Err(Hang::Stuck(_)) => None,
                };
            }
            self.finish_job(end);
        });
        Ok(())
    }

    fn run_aql(
        &self,
        processor: &mut PacketProcessor<'_, Self>,
        read: &mut u64,
        last: u64,
    ) -> Verdict {
        self.check_caching()?;
        loop {
            let ready = self.ring().wait_for_packets(self, *read, last)?;
            if ready == 0 {
                return Ok(());
            }
            processor.doorbell();
            for index in (*read..*read + ready).take_while(|_| !self.halted()) {
                self.begin_job();
                self.charge_doorbell(index);
                self.run_aql_packet(processor, index);
            }
            *read += ready;
        }
    }

    fn run_aql_packet(&self, processor: &mut PacketProcessor<'_, Self>, index: u64) {
        let Some(slot) = self.ring().slot(self, index) else {
            return;
        };
        let end = self.run_job(None, |switches| processor.run(&slot, switches));
        if end.is_none() && !self.halted() {
            self.ring().free_slot(self, &slot);
        }
        processor.complete();
        self.finish_job(end);
    }

    /// Runs a job up to its signals, and journals its end, so that whoever hears of that finds all of
    /// the job in the journal. Call [`Self::finish_job`] after the signals.
    fn run_job(
        &self,
        ib: Option<(u64, u32)>,
        work: impl FnOnce(&Switches) -> Result<(), Hang>,
    ) -> Option<BadEnd> {
        let (id, kernel) = (self.id(), self.kfd.kernel);
        kernel.journal.record(|| Event::Submit {
            job: id,
            file: self.vm.number,
            queue: Some(self.id),
            bos: lock(&self.vm.render.vm).describe_kfd_bos(),
            ibs: (ib.iter().map(|&(va, bytes)| journal::Ib { va, bytes })).collect(),
        });
        let switches = lock(&kernel.switches).clone();
        self.progress
            .checks
            .store(switches.checks_hazards(), Ordering::Relaxed);
        kernel.stats.submissions.add(1);
        let hangs = kernel.injector.take_for_job(false).is_some();
        let outcome = match hangs {
            true => {
                self.stop(Errno::ETIME);
                Ok(())
            }
            false => work(&switches),
        };
        self.report_lost_pages();
        if self.has_handled_fault() {
            self.stop(Errno::EFAULT);
        }
        let violation = match outcome {
            Err(Hang::Violation(text)) => Some(text),
            _ => self.progress.condemned.get().cloned(),
        };
        kernel.journal.record(|| Event::Done {
            job: id,
            error: match violation {
                Some(_) => Errno::ETIME as i32,
                None => self.end.get().map_or(0, |errno| *errno as i32),
            },
            touched: self.touched_handles(),
        });
        self.let_go();
        (violation.map(BadEnd::Violation)).or(hangs.then_some(BadEnd::Injected))
    }

    fn finish_job(&self, end: Option<BadEnd>) {
        self.let_go();
        let id = self.id();
        match end {
            Some(BadEnd::Violation(text)) => self.hang(format_args!("job {id}: {text}")),
            Some(BadEnd::Injected) => {
                journal::say(format_args!("job {id} hung; its queue was reset"));
                self.kfd.events.signal_reset(self.node.id);
            }
            None => {}
        }
    }
}

/// Why a job hangs its queue.
enum BadEnd {
    Violation(String),
    Injected,
}
