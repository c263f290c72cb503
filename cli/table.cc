#include "cli/table.h"

#include <algorithm>

#include <fmt/core.h>

namespace ringlet::cli {
namespace {

std::vector<size_t> ColumnWidths(const std::vector<TableRow>& rows) {
  std::vector<size_t> widths;
  for (const TableRow& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  return widths;
}

}  // namespace

size_t TableWidth(const std::vector<TableRow>& rows) {
  size_t total = 0;
  for (const size_t width : ColumnWidths(rows)) total += 2 + width;
  return total;
}

std::string FormatTable(const std::vector<TableRow>& rows) {
  const std::vector<size_t> widths = ColumnWidths(rows);
  std::string text;
  for (const TableRow& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) text += fmt::format("  {:{}}", row[i], widths[i]);
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace ringlet::cli
