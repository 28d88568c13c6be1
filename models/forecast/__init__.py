"""The one form in which every source says where and when trips will end: how to mix two, and how to read one."""
