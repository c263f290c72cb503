#pragma once

#include <cstdio>
#include <stop_token>
#include <string>
#include <vector>

#include "model/hub/api.h"
#include "model/hub/cache.h"
#include "model/hub/settings.h"

namespace ringlet::model::hub {

// What the steps of one download share.
struct Download {
  const Settings& settings;
  const std::string& model;
  const ModelCache& cache;
  Repository& repository;
  const std::stop_token& stop;
};

// Puts `files` into their snapshot in order, each whole and verified, after checking that all will
// fit. Any number of threads and processes may do so at once; each blob is fetched by one of them.
// Progress goes to `progress_out` unless that is null.
void DownloadFiles(const Download& download, const std::vector<RemoteFile>& files,
                   std::FILE* progress_out);

}  // namespace ringlet::model::hub
