/* Debian's libhsakmt, unmodified, as an independent client of KFD. */
#include "client.h"

#include <hsakmt.h>

#define OK(call) CHECK((call) == HSAKMT_STATUS_SUCCESS)
#define NODE 1

static void *thunk_memory(uint32_t node, uint64_t size, HsaMemFlags flags) {
    void *address = NULL;
    flags.ui32.HostAccess = flags.ui32.NonPaged = 1;
    OK(hsaKmtAllocMemory(node, size, flags, &address));
    OK(hsaKmtMapMemoryToGPU(address, size, NULL));
    return address;
}

static void write_through_a_queue(void) {
    HsaSystemProperties system;
    HsaNodeProperties node;
    OK(hsaKmtOpenKFD());
    OK(hsaKmtAcquireSystemProperties(&system));
    OK(hsaKmtGetNodeProperties(NODE, &node));
    char name[16];
    sprintf(name, "gfx%u%u%x", node.EngineId.ui32.Major, node.EngineId.ui32.Minor, node.EngineId.ui32.Stepping);
    CHECK(system.NumNodes == 2 && is(name) && node.Capability.ui32.SVMAPISupported);
    HsaMemoryProperties bank;
    OK(hsaKmtGetNodeMemoryProperties(NODE, 1, &bank));
    CHECK(bank.HeapType == HSA_HEAPTYPE_FRAME_BUFFER_PUBLIC && bank.SizeInBytes > 1024 * MIB);

    volatile uint32_t *system_word = thunk_memory(0, PAGE, (HsaMemFlags){0});
    volatile uint32_t *local_word = thunk_memory(NODE, PAGE, (HsaMemFlags){0});
    void *ring = thunk_memory(0, PAGE, (HsaMemFlags){.ui32 = {.ExecuteAccess = 1, .Uncached = 1}});
    HsaEvent *event;
    OK(hsaKmtCreateEvent(&(HsaEventDescriptor){HSA_EVENTTYPE_SIGNAL, NODE}, false, false, &event));
    HsaQueueResource queue = {0};
    OK(hsaKmtCreateQueue(NODE, HSA_QUEUE_COMPUTE, 100, HSA_QUEUE_PRIORITY_NORMAL, ring, PAGE, NULL, &queue));

    struct job stream = {.ib.words = ring};
    emit_write(&stream, (uintptr_t)local_word, 0xc0ffee);
    acquire(&stream, EVERYTHING);
    emit_write(&stream, (uintptr_t)system_word, 0xbeef);
    PACKET(&stream, RELEASE_MEM, 5 << 8 | 0x28, 1 << 29 | 2 << 24, SPLIT(event->EventData.HWData2), event->EventId, 0, event->EventId);
    *(volatile HSAuint64 *)queue.Queue_write_ptr_aql = stream.dwords;
    *(volatile HSAuint64 *)queue.Queue_DoorBell_aql = stream.dwords;
    OK(hsaKmtWaitOnEvent(event, HSA_EVENTTIMEOUT_INFINITE));
    CHECK(*system_word == 0xbeef && *local_word == 0xc0ffee && *queue.Queue_read_ptr == stream.dwords);

    OK(hsaKmtDestroyQueue(queue.QueueId));
    OK(hsaKmtDestroyEvent(event));
    OK(hsaKmtUnmapMemoryToGPU(ring));
    OK(hsaKmtFreeMemory(ring, PAGE));
    OK(hsaKmtReleaseSystemProperties());
    OK(hsaKmtCloseKFD());
}

STREAM(on_linux_6_12) { write_through_a_queue(); }

/* The kernel of the same Debian release. */
STREAM_WITH(":linux=6.1", on_linux_6_1) { write_through_a_queue(); }
