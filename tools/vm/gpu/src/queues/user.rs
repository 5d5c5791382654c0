//! KFD's compute queues, which the simulator's engines run with all their checks.

use rescl_sim_gpu::engines::aql::PacketProcessor;
use rescl_sim_gpu::engines::pm4::{Hang, Processor, Submission};

use super::client::Client;
use super::queue::Queue;

pub fn serve_pm4(queue: &Queue) {
    let (client, engine, ring) = (Client::of(queue), &queue.gpu.engine, queue.layout.ring);
    let mut processor = Processor::for_user_queue(engine, &client);
    queue.serve(|read, written| {
        ring.check_caching(engine, &client)
            .map_err(Hang::Violation)?;
        let words = ring
            .fetch_pm4(&client, read, written)
            .map_err(Hang::Violation)?;
        processor.doorbell();
        let outcome = processor.run_ring(&words.unwrap_or_default(), &queue.gpu.control.switches);
        processor.complete_releases();
        outcome.map(|()| written)
    });
}

pub fn serve_aql(queue: &Queue) {
    let (client, engine, ring) = (Client::of(queue), &queue.gpu.engine, queue.layout.ring);
    let mut processor = PacketProcessor::new(engine, &client, ring.read_pointer);
    let stopped = || Hang::Stuck("an AQL packet");
    queue.serve(|mut read, written| {
        ring.check_caching(engine, &client)
            .map_err(Hang::Violation)?;
        loop {
            let ready = ring
                .wait_for_packets(&client, read, written - 1)
                .map_err(Hang::Violation)?;
            if ready == 0 {
                return Ok(read);
            }
            processor.doorbell();
            for index in read..read + ready {
                let slot = ring.slot(&client, index).ok_or_else(stopped)?;
                processor.run(&slot, &queue.gpu.control.switches)?;
                if client.halted() {
                    return Err(stopped());
                }
                ring.free_slot(&client, &slot);
                processor.complete();
            }
            read += ready;
        }
    });
}
