#pragma once

#include <string>
#include <vector>

namespace ringlet::cli {

using TableRow = std::vector<std::string>;

// Indented lines with the columns aligned.
std::string FormatTable(const std::vector<TableRow>& rows);
// The columns that it would take.
size_t TableWidth(const std::vector<TableRow>& rows);

}  // namespace ringlet::cli
