// The C++ client of agentd. Start at `agentd::Host`.
#pragma once

#include "agentd/errors.h"
#include "agentd/host.h"
#include "agentd/numbers.h"
#include "agentd/spaces.h"
#include "agentd/stream.h"
