/* What the hook before a library's routine tells the hook after it. */
#ifndef LAM_LANES_HANDOVER_H
#define LAM_LANES_HANDOVER_H

#include "lanes/numbers.h"

LANE_FN void hand_over(lam_handover *handover, screening found)
{
    if (team_rank() != 0) return;
    handover->factor = found.factor;
    handover->code = found.code;
}

LANE_FN void hand_over_code(lam_handover *handover, lane code)
{
    const screening found = {code, lane_of(1)};
    hand_over(handover, found);
}

LANE_FN screening handed_over(const lam_handover *handover)
{
    const screening found = {lane_of(handover->code), lane_of(handover->factor)};
    return found;
}

#endif
