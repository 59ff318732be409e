# @package _global_
task: disc
