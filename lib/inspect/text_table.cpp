#include "inspect/text_table.hpp"

#include <algorithm>

#include "support/wording.hpp"

namespace cudag::detail {

std::string text_table(std::vector<TableRow> rows) {
  constexpr std::size_t gap = 3;
  std::vector<std::size_t> widths;
  for (TableRow& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      row[column] = one_line(row[column]);
      widths[column] = std::max(widths[column], character_count(row[column]));
    }
  }
  std::string table;
  for (const TableRow& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - character_count(row[column]) + (column > 0 ? gap : 0), ' ');
      table += column == 0 ? row[column] + padding : padding + row[column];
    }
    table.erase(table.find_last_not_of(' ') + 1);
    table += '\n';
  }
  return table;
}

std::string one_line(std::string_view raw) {
  std::string line = printable(raw);
  std::ranges::replace(line, '\n', ' ');
  return line;
}

std::string json_string(std::string_view raw) {
  std::string result = "\"";
  for (const char c : printable(raw)) {
    if (c == '"' || c == '\\' || c == '\n') result += '\\';
    result += c == '\n' ? 'n' : c;
  }
  return result + '"';
}

}  // namespace cudag::detail
