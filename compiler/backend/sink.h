/* sink.h: the order of arithmetic around divisions, in LLVM's optimised code. */
#ifndef TX_BACKEND_SINK_H
#define TX_BACKEND_SINK_H

#include "backend/backend.h"

#include <llvm-c/Core.h>

/* Where a division's quick path goes on. It tells the simulator that both ways give one value. */
#define TX_SHORTCUT_LABEL "tirx_shortcut"

void tx_sink_to_divisions(Job *job, Machine *machine);

#endif
