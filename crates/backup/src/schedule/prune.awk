# Prints the files to delete, indexes first. It is given the sorted listing twice, and three stamps.
#
# Before "expired" every backup goes. Of the scheduled ones, the first of each day stays before
# "daily", and the first of each hour before "hourly". So long, too, may an unfinished one stay.
!/^[0-9]+T[0-9]+Z-(scheduled|asked|upgrade|update|restore|delete)\./ || index($0, "-") != 17 { next }
{
  id = substr($0, 1, index($0, ".") - 1)
  taken = substr($0, 1, 16)
  is_index = $0 == id ".json"
}
NR == FNR && is_index {
  period = substr(taken, 1, taken < daily ? 8 : 11)
  is_spare = id ~ /scheduled/ && taken < hourly && seen[period]++
  stays[id] = !(taken < expired || is_spare)
  if (!stays[id]) print
}
NR != FNR && !is_index && (id in stays ? !stays[id] : taken < hourly)
