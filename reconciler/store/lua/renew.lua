if not owns(ARGV[1], ARGV[2]) then return 0 end
hold(ARGV[1], ARGV[2], tonumber(ARGV[3]))
return 1
