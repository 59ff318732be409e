# @package _global_
vessels: null
