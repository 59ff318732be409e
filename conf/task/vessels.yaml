# @package _global_
task: vessels
