#pragma once

#include <stop_token>

#include "model/hub/cache.h"
#include "model/hub/hub.h"
#include "model/hub/listing.h"
#include "model/hub/retry.h"
#include "model/hub/settings.h"

namespace ringlet::model::hub {

// ResolveModel for a request whose name passes IsModelName: decides which files it takes, and
// whether the cache can answer without the hub.
LocalModel ResolveSnapshot(const ModelRequest& request, const Settings& settings, Backoff& backoff,
                           const std::stop_token& stop = {});

// The weight files of a snapshot that holds ModelFiles::kLayout, as safe paths from its root.
// Throws InputError.
FileNames WeightNames(const ModelCache& cache, const std::string& commit);

}  // namespace ringlet::model::hub
